"""Fetches the clients from PyPI and npm into the build folder, once for each list of versions."""

import shutil
import subprocess
import sys

from harness import BUILD


def _install(name, listing, *commands):
    """The commands run in a new folder that has a copy of the listing."""
    folder = BUILD / "clients" / name
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_bytes() != listing.read_bytes():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        shutil.copy(listing, folder)
        for command in commands:
            subprocess.run(command, cwd=folder, check=True)
        shutil.copy(listing, stamp)
    return folder


def python_with(requirements):
    """The interpreter of a virtual environment."""
    pip = ["bin/pip", "install", "--quiet", "--no-deps", "--requirement", requirements.name]
    return _install("python", requirements, [sys.executable, "-m", "venv", "."], pip) / "bin" / "python"


def node_modules(package):
    """A folder for NODE_PATH."""
    npm = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
    return _install("node", package, npm) / "node_modules"
