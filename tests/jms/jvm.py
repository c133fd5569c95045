"""Compiles and starts the Java programs of the tests. It does not depend on pytest."""

import functools
import hashlib
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, locked

OPENWIRE_PORT = 61616

# Short runs on few cores: these start sooner, and leave the processors to the brokers.
JAVA = ("java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xmx512m")
JAVAC = ("javac", *(f"-J{flag}" for flag in JAVA[1:]), "-encoding", "UTF-8", "-Xlint:all,-path", "-Werror")


def debian_jars(*names):
    return tuple(Path(f"/usr/share/java/{name}.jar") for name in names)


CLIENT_JARS = debian_jars(
    "activemq-client",
    "geronimo-jms_1.1_spec",
    "geronimo-j2ee-management-1.1-spec",
    "hawtbuf",
    "slf4j-api",
    "slf4j-nop",
)
BROKER_JARS = (
    *CLIENT_JARS,
    *debian_jars("activemq-broker", "activemq-kahadb-store", "activemq-protobuf", "activemq-openwire-legacy"),
    *debian_jars("jackson-core", "jackson-databind", "jackson-annotations"),
)
JUNIT_JARS = debian_jars("junit4", "hamcrest")


@dataclass(frozen=True)
class Program:
    """Java files or folders of them, and the jars that they need."""

    name: str
    sources: tuple
    jars: tuple

    @functools.cached_property
    def classes(self):
        """Their folder. They are compiled once for any number of processes, and again after a change."""
        sources = sorted(path for place in self.sources for path in java_files(place))
        inputs = repr([JAVAC, self.jars, [(path.name, path.read_bytes()) for path in sources]])
        folder = BUILD / "java" / self.name
        stamp = folder / hashlib.sha256(inputs.encode()).hexdigest()
        with locked(folder.parent / f"{self.name}.lock"):
            if not stamp.exists():
                shutil.rmtree(folder, ignore_errors=True)
                subprocess.run([*JAVAC, "-cp", _joined(self.jars), "-d", folder, *sources], check=True)
                stamp.touch()
        return folder

    def command(self, main, *arguments, **properties):
        defines = [f"-D{name}={value}" for name, value in properties.items()]
        return [*JAVA, *defines, "-cp", _joined([self.classes, *self.jars]), main, *arguments]


def java_files(place):
    return place.rglob("*.java") if place.is_dir() else [place]


def _joined(paths):
    return ":".join(str(path) for path in paths)


def failover_url(servers, port, options=""):
    return f"failover:({','.join(f'tcp://{server.host}:{port}' for server in servers)}){options}"
