"""The commands of docs/deployment.md, and the programs that they call."""

import os
import re
import subprocess

from harness import BUILD, SOURCE, binary

PAGE = SOURCE / "docs" / "deployment.md"


def block(where):
    """The one block of commands that begins with this comment."""
    (commands,) = re.findall(rf"```sh\n# {re.escape(where)}\n(.*?)```", PAGE.read_text(), re.DOTALL)
    return commands


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_setup_of(where, home):
    """Runs a block in `home`, with the commands that need an engine or a cluster only printed."""
    stand_ins = 'docker() { echo docker "$@"; }; kubectl() { echo kubectl "$@"; }\n'
    env = {"HOME": str(home), "PATH": f"{BUILD}/bin:{os.environ['PATH']}"}
    return run("bash", "-ec", stand_ins + block(where), cwd=home, env=env)


def effective_config(program, *words, env=None):
    """What a server makes of its options, once it has checked them and read the files that they name."""
    run(binary(program), *words, "--check-config", env=env or {})
    lines = run(binary(program), *words, "--print-config", env=env or {}).splitlines()
    return dict(map(str.strip, line.split("=", 1)) for line in lines if "=" in line)


def verify_certificate(folder, stem, *checks):
    run("openssl", "verify", "-x509_strict", "-CAfile", folder / "ca.crt", *checks, folder / f"{stem}.crt")
