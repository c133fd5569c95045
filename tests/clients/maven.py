"""The Java tests as programs for the clients whose jars Maven fetches."""

import functools
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, locked
from jms import junit
from jms.jvm import Program, java_files

HERE = Path(__file__).parent
SPRING_SOURCES = HERE / "src"
AMQP_SOURCES = HERE / "amqp"
ROCKETMQ_SOURCES = HERE / "rocketmq"
ROCKETMQ_VERSIONS = ("4.9.8", "5.3.3")
RIG = tuple(junit.SOURCES / "tandemq" / f"{name}.java" for name in ("Case", "OnlyTandemQ", "Rig", "Runner"))


@functools.cache
def fetch_jars(name="maven", pom=HERE / "pom.xml", *options):
    listing = BUILD / "java" / f"{name}-classpath"
    command = ["mvn", "--batch-mode", "--quiet", "--file", pom, *options, "dependency:build-classpath"]
    with locked(BUILD / "java" / "maven.lock"):  # Maven does not guard its own repository
        subprocess.run([*command, f"-Dmdep.outputFile={listing}"], check=True)
        return tuple(Path(jar) for jar in listing.read_text().split(":"))


def rocketmq_jars(version, *profiles):
    options = [f"-Drocketmq.version={version}", *(f"-P{profile}" for profile in profiles)]
    return fetch_jars("-".join(["rocketmq", version, *profiles]), ROCKETMQ_SOURCES / "pom.xml", *options)


def for_jakarta(name, sources, *others):
    """JMS 3 differs from JMS 1.1, as far as the tests go, only in the name of its package."""
    folder = BUILD / "java" / f"{name}-sources"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for source in (path for place in sources for path in java_files(place)):
        (folder / source.name).write_text(source.read_text().replace("javax.jms.", "jakarta.jms."))
    return Program(name, (folder, *others), fetch_jars())


def jakarta_suite():
    return for_jakarta("jakarta", [junit.SOURCES], SPRING_SOURCES)


def amqp_suite():
    return Program("amqp", (AMQP_SOURCES, *RIG), fetch_jars())


def rocketmq_suite(version):
    jars = rocketmq_jars(version, "acl") if version.startswith("4.") else rocketmq_jars(version)
    return Program(f"rocketmq-{version}", (ROCKETMQ_SOURCES, *RIG), jars)
