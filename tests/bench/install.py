"""Fetches the peers and the clients' jars, and compiles the drivers. TANDEMQ_BENCH_CACHE names the folder."""

import functools
import hashlib
import os
import platform
import shutil
import subprocess
import zipfile
from pathlib import Path

from harness import SOURCE

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("TANDEMQ_BENCH_CACHE", SOURCE / "build-bench")).resolve()
RABBITMQ_VERSION = "4.2.5"
ARTEMIS_VERSION = "2.40.0"  # of the whole distribution; ARTEMIS_POM names a later broker
ARTEMIS_POM = HERE / "systems" / "artemis-pom.xml"
POM = HERE / "pom.xml"
ZOOKEEPER_NEEDS = ("io.dropwizard.metrics:metrics-core:4.1.12.1", "org.xerial.snappy:snappy-java:1.1.10.5")


class InstallError(Exception):
    pass


def _run(*command, folder=SOURCE):
    if subprocess.run([str(word) for word in command], cwd=folder, check=False).returncode != 0:
        raise InstallError(f"this failed: {' '.join(map(str, command))}")


def need_packages(*names):
    _run("bash", "-c", 'source deploy/common.sh && need_packages "$@"', "tests/bench", *names)


def _maven(*arguments, pom=POM):
    need_packages("default-jdk-headless", "maven")
    _run("mvn", "--batch-mode", "--quiet", "-Dstyle.color=never", "--file", pom, *arguments)


def _cached(name, fill):
    """A folder of the cache. `fill` runs unless an earlier call has completed."""
    folder = CACHE / name
    if not (folder / ".complete").exists():
        print(f"Preparing {folder}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        fill(folder)
        (folder / ".complete").touch()
    return folder


def _digest(paths):
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


@functools.cache
def jars(pom=POM):
    def fill(folder):
        _maven("dependency:copy-dependencies", f"-DoutputDirectory={folder}", pom=pom)

    return sorted(_cached(f"jars-{_digest([pom])}", fill).glob("*.jar"))


def _jar(artifact, pom):
    return next(jar for jar in jars(pom) if jar.stem.startswith(artifact))


def jar_version(artifact, pom=POM):
    return _jar(artifact, pom).stem.removeprefix(f"{artifact}-")


def _compile_java(pom, sources):
    """Returns the class path."""
    libraries = ":".join(map(str, jars(pom)))

    def fill(folder):
        flags = ["-encoding", "UTF-8", "-Xlint:all", "-Werror", "-proc:none"]
        _run("javac", *flags, "-cp", libraries, "-d", folder, *sources)

    return f"{_cached(f'classes-{_digest([pom, *sources])}', fill)}:{libraries}"


@functools.cache
def class_path():
    """Of the driver and of ActiveMQ's broker."""
    return _compile_java(POM, [*sorted(HERE.glob("driver/*.java")), HERE / "systems" / "ActiveMqBroker.java"])


@functools.cache
def floor():
    """The program of floor.c."""
    source = HERE / "floor.c"

    def fill(folder):
        need_packages("gcc", "libc6-dev")
        _run("gcc", "-O2", "-pthread", "-D_GNU_SOURCE", "-I", SOURCE, source, "-o", folder / "floor")

    return _cached(f"floor-{_digest([source])}", fill) / "floor"


def rabbitmq():
    """A conda environment with RabbitMQ and Erlang."""

    def fill(folder):
        if not shutil.which("micromamba"):
            raise InstallError(
                "RabbitMQ 4 comes from conda-forge, which needs micromamba on the PATH; "
                "install that, or leave rabbitmq out of --systems"
            )
        channel = ["--override-channels", "--channel", "conda-forge"]
        package = f"rabbitmq-server={RABBITMQ_VERSION}"
        _run("micromamba", "create", "--quiet", "--yes", "--prefix", folder / "env", *channel, package)

    return _cached(f"rabbitmq-{RABBITMQ_VERSION}", fill) / "env"


def artemis_broker():
    """The class path of ArtemisBroker, and the folder of its journal's native library."""

    def fill(folder):
        with zipfile.ZipFile(native) as jar:
            for name in jar.namelist():
                if name.endswith(".so"):
                    jar.extract(name, folder)

    need_packages("libaio-dev")  # the library's own package changes its name
    native = _jar("activemq-artemis-native", ARTEMIS_POM)
    libraries = _cached(native.stem, fill) / "lib" / f"linux-{platform.machine()}"
    return _compile_java(ARTEMIS_POM, [HERE / "systems" / "ArtemisBroker.java"]), libraries


def artemis():
    """The home folder of its distribution, which has the lock in ZooKeeper that a failover needs."""

    def fill(folder):
        archive = f"org.apache.activemq:apache-artemis:{ARTEMIS_VERSION}:tar.gz:bin"
        _maven("dependency:copy", f"-Dartifact={archive}", f"-DoutputDirectory={folder}")
        _run("tar", "--extract", "--file", next(folder.glob("*.tar.gz")), "--directory", folder)

    need_packages("default-jdk-headless", "libaio-dev")  # the library's own package changes its name
    return _cached(f"artemis-{ARTEMIS_VERSION}", fill) / f"apache-artemis-{ARTEMIS_VERSION}"


def zookeeper_class_path():
    """Artemis has ZooKeeper's own jar, but not two that only the server needs."""

    def fill(folder):
        for artifact in ZOOKEEPER_NEEDS:
            _maven("dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={folder}")

    return f"{artemis()}/lib/*:{_cached('zookeeper', fill)}/*"


def nats():
    """The server. Debian's package is only unpacked, since installing it would start a public service."""

    def fill(folder):
        fetch = "apt-get download -qq nats-server"
        _run("bash", "-c", f"{fetch} || {{ apt-get update -qq && {fetch}; }}", folder=folder)
        _run("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder)

    return next(_cached("nats", fill).glob("usr/*bin/nats-server"))
