"""System tools and namespaces, for the tests that need root.

Namespaces here have no names, and mounts are private to this process. So parallel runs cannot collide, and
the kernel removes both when the process ends, even by kill -9.
"""

import contextlib
import ctypes
import functools
import os
import shutil
import subprocess

CLONE_NEWNS = 0x00020000
CLONE_NEWNET = 0x40000000
TOOLS = ("ip", "nft", "nsenter", "setpriv", "setsid", "mount", "umount", "mkfs.ext4")

# Put before a command: it dies with this process, and gets no Ctrl-C, which is this process's to handle.
DEPENDENT = ("setsid", "setpriv", "--pdeathsig", "KILL")

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function, *arguments):
    if getattr(_libc, function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def run(*command, script=""):
    result = subprocess.run([str(word) for word in command], input=script, capture_output=True, text=True)
    if result.returncode != 0:
        raise OSError(f"{command} exited {result.returncode}: {result.stderr}{script}")


@functools.cache
def make_mounts_private():
    _call("unshare", CLONE_NEWNS)
    run("mount", "--make-rprivate", "/")


def _open_current_network():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextlib.contextmanager
def _returning_to_this_network():
    home = _open_current_network()
    try:
        yield
    finally:
        _call("setns", home, CLONE_NEWNET)
        os.close(home)


class NetworkNamespace:
    """It begins with no link to anything, and lives until close() and the end of its last process."""

    def __init__(self):
        with _returning_to_this_network():
            _call("unshare", CLONE_NEWNET)
            self._descriptor = _open_current_network()
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        self.prefix = [*DEPENDENT, "nsenter", f"--net={self.path}"]

    def close(self):
        os.close(self._descriptor)

    def configure(self, *commands):
        """Each is a command line of `ip`."""
        with self.entered():
            run("ip", "-batch", "-", script="\n".join(commands) + "\n")

    @contextlib.contextmanager
    def entered(self):
        """Sockets and processes that this thread makes meanwhile belong to the namespace for good."""
        with _returning_to_this_network():
            _call("setns", self._descriptor, CLONE_NEWNET)
            yield


@functools.cache
def obstacle():
    """Why namespaces and volumes cannot be made here, or None if they can."""
    if os.geteuid() != 0:
        return "it needs root, for network namespaces and loop volumes"
    if missing := [tool for tool in TOOLS if shutil.which(tool) is None]:
        return f"it needs these programs: {', '.join(missing)}"
    if not os.path.exists("/dev/loop-control"):
        return "it needs loop devices, and there is no /dev/loop-control"
    try:
        NetworkNamespace().close()
        make_mounts_private()
    except OSError as error:
        return f"it needs the right to make namespaces: {error}"
    return None
