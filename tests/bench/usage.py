"""The processor time and memory of running processes, from /proc."""

import contextlib
import os
from pathlib import Path

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


def cpu_seconds(process):
    fields = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / TICKS_PER_SECOND


@contextlib.contextmanager
def metered(processes):
    """Yields a dictionary that afterwards has what the processes used during the block."""
    for process in processes:
        Path(f"/proc/{process.popen.pid}/clear_refs").write_text("5")  # the peak becomes the present size
    before = sum(map(cpu_seconds, processes))
    used = {}
    yield used
    used["cpu_seconds"] = sum(map(cpu_seconds, processes)) - before
    used["peak_rss_bytes"] = [process.peak_memory() for process in processes]
