"""Stops one thread of a process, as a long piece of work would occupy it, while the other threads go on."""

import contextlib
import ctypes
import os
from pathlib import Path

from harness import wait_until

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)


def _ptrace(request, thread):
    if _libc.ptrace(ctypes.c_long(request), ctypes.c_long(thread), None, None) != 0:
        raise OSError(ctypes.get_errno(), f"ptrace: {os.strerror(ctypes.get_errno())}")


def _stop_in_system_call(thread):
    """Elsewhere it could hold the allocator's lock, which work never does for long."""
    _ptrace(PTRACE_SEIZE, thread)
    _ptrace(PTRACE_INTERRUPT, thread)
    os.waitpid(thread, WAIT_FOR_THREADS)
    _, *arguments = Path(f"/proc/{thread}/task/{thread}/syscall").read_text().split()
    descriptor = Path(f"/proc/{thread}/fd/{int(arguments[0], 16)}")
    if descriptor.is_symlink() and descriptor.readlink().name == "anon_inode:[eventpoll]":
        return True
    _ptrace(PTRACE_DETACH, thread)
    return False


@contextlib.contextmanager
def stalled_loop(server):
    """The loop is the main thread."""
    thread = server.process.popen.pid
    wait_until(lambda: _stop_in_system_call(thread), "the loop to wait for events")
    try:
        yield
    finally:
        _ptrace(PTRACE_DETACH, thread)
