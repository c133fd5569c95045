"""The Java tests as a program for the 6.x client and Spring, whose jars Maven fetches."""

import shutil
import subprocess
from pathlib import Path

from harness import BUILD
from jms import junit
from jms.jvm import Program

HERE = Path(__file__).parent
SPRING_SOURCES = HERE / "src"


def fetch_jars(folder):
    listing = folder / "classpath"
    command = ["mvn", "--batch-mode", "--quiet", "--file", HERE / "pom.xml", "dependency:build-classpath"]
    subprocess.run([*command, f"-Dmdep.outputFile={listing}"], check=True)
    return tuple(Path(jar) for jar in listing.read_text().split(":"))


def jakarta_suite():
    """JMS 3 differs from JMS 1.1, as far as the tests go, only in the name of its package."""
    folder = BUILD / "java" / "jakarta-sources"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for source in junit.SOURCES.rglob("*.java"):
        (folder / source.name).write_text(source.read_text().replace("javax.jms.", "jakarta.jms."))
    return Program("jakarta", (folder, SPRING_SOURCES), fetch_jars(folder))
