"""Earlier releases, built from this repository's history into the build folder."""

import os
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, SOURCE, locked

COMMITS = {"0.1.0": "9bc4602db705268b2ee4c9d56b3093c986eb7a38"}
PROGRAMS = ["tandemq", "tandemq-broker", "tandemq-data", "tandemq-nameserver"]


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == 0, f"{command}: {(done.stderr + done.stdout)[-4000:].decode(errors='replace')}"
    return done.stdout


def _build(commit, folder):
    source = folder / "source"
    shutil.rmtree(folder, ignore_errors=True)
    source.mkdir(parents=True)
    archive = _run("git", "-c", f"safe.directory={SOURCE}", "-C", SOURCE, "archive", commit)
    _run("tar", "-x", "-C", source, input=archive)
    options = ["-DTANDEMQ_TESTS=OFF", "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_C_FLAGS_DEBUG=-O0"]
    _run("cmake", "-S", source, "-B", folder, "-G", "Ninja", *options)
    _run("cmake", "--build", folder, "--parallel", str(os.cpu_count()), "--target", *PROGRAMS)
    shutil.rmtree(source)


def programs_of(release):
    """The folder that holds them. The first caller builds them, and others wait. It needs a full clone."""
    folder = BUILD / f"release-{COMMITS[release]}"
    with locked(folder.with_suffix(".lock")):
        if not (folder / "complete").exists():
            _build(COMMITS[release], folder)
            (folder / "complete").touch()
    return folder / "bin"


def install(server, programs):
    """The server's next start runs the program from that folder."""
    server.command[0] = str(programs / Path(server.command[0]).name)
    return server
