"""The list of cases, and the pair of brokers that each one runs on and is measured at."""

import contextlib
import ctypes
import functools
import os
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import harness
import web
from security.secured import ADMIN, Authority, Site

CHECKPOINT_PERIOD_SECONDS = 5
QUIET_SECONDS = 0.5
QUIET_CPU_SHARE = 0.02  # an idle broker takes a quarter of this
ATTACH_SECONDS = 1  # for a profiler
CASES = {}


@dataclass
class Case:
    name: str
    size: int
    what: str
    function: Callable
    is_secured: bool


def case(name, size, what, /, is_secured=False, **arguments):
    """The function gets a Pair, a size and `arguments`. It enters `pair.measured` once."""

    def register(function):
        CASES[name] = Case(name, size, what, functools.partial(function, **arguments), is_secured)
        return function

    return register


def cpu_seconds(pid):
    """Of all threads, also those that have ended."""
    clock = ctypes.c_int()
    if code := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(code, os.strerror(code))
    return time.clock_gettime(clock.value)


def client_cpu_seconds():
    """Of this process, and of the commands that it has waited for."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def bytes_read(pid):
    """From files, whether or not the page cache had them. With TLS it includes the network's bytes."""
    return int(Path(f"/proc/{pid}/io").read_text().split()[1])


class Pair:
    """Two brokers and their name servers, at default settings."""

    def __init__(self, cluster, is_secured, waits_for_checkpoints, watcher):
        self.cluster = cluster
        self.login = self.tls = self.figures = None
        self.waits_for_checkpoints = waits_for_checkpoints
        self._watcher = watcher
        if is_secured:
            site = Site(cluster).use_tls(Authority(cluster.folder / "authority"))
            self.master, slave = site.start_pair()
            self.login, self.tls = ADMIN, site.context
        else:
            self.master, slave = cluster.start_pair().wait_for_pair()
        self._pids = [broker.process.popen.pid for broker in (self.master, slave)]
        self._epoch = self.status()["epoch"]
        if waits_for_checkpoints:  # the first scrub would otherwise read what the case writes
            for broker in (self.master, slave):
                self._wait_for_scrub(broker)

    def api(self, method, route, **parameters):
        return web.api(self.master, method, route, login=self.login, tls=self.tls, **parameters)

    def status(self):
        return self.api("GET", "status")

    def expect_stored(self, count):
        """In all queues and subscriptions. With 0, every delivery has been acknowledged."""
        harness.wait_until(
            lambda: self.status()["messages"] == count,
            lambda: f"{count} stored messages, not {self.status()['messages']}",
        )

    def wait_for_checkpoint(self):
        """Until both brokers have written one and are idle. Returns the CPU seconds that this took of each,
        without what they would have used in that time anyway."""
        if not self.waits_for_checkpoints:
            return [0, 0]
        began, before = time.monotonic(), self._cpu_seconds()
        time.sleep(CHECKPOINT_PERIOD_SECONDS)
        shares = harness.wait_until(self._idle_cpu_shares, "the brokers to be idle", timeout=600)
        seconds = time.monotonic() - began
        return [
            max(after - earlier - share * seconds, 0)
            for after, earlier, share in zip(self._cpu_seconds(), before, shares, strict=True)
        ]

    @contextlib.contextmanager
    def measured(self, count, with_checkpoint=False, not_before=0):
        """Sets `figures` for `count` messages. The next checkpoint adds to the costs, not to the time."""
        print(f"master {self._pids[0]}, slave {self._pids[1]}", file=sys.stderr, flush=True)
        with self._watched():
            time.sleep(max(not_before - time.monotonic(), 0))
            read, cpu, client = self._bytes_read(), self._cpu_seconds(), client_cpu_seconds()
            began = time.monotonic()
            yield
            seconds = time.monotonic() - began
            client = client_cpu_seconds() - client
            cpu = [after - before for after, before in zip(self._cpu_seconds(), cpu, strict=True)]
            later = self.wait_for_checkpoint() if with_checkpoint else [0, 0]
            read = self._bytes_read() - read
        status = self.status()
        assert status["in_sync"] and status["epoch"] == self._epoch, "the pair has not stayed a pair"
        self.figures = {
            "seconds": seconds,
            "rate": count / seconds,
            "master_us": (cpu[0] + later[0]) / count * 1e6,
            "slave_us": (cpu[1] + later[1]) / count * 1e6,
            "both_us": (sum(cpu) + sum(later)) / count * 1e6,
            "afterwards_us": sum(later) / count * 1e6,
            "client_us": client / count * 1e6,
            "read_bytes": read / count,
        }

    def _wait_for_scrub(self, broker):
        def has_passed():
            status = web.api(broker, "GET", "status", login=self.login, tls=self.tls)
            return "scrub" not in status or status["scrub"]["passes"]  # release 0.1.0 does not say

        harness.wait_until(has_passed, "the first scrub", longest_period=QUIET_SECONDS)

    def _cpu_seconds(self):
        return [cpu_seconds(pid) for pid in self._pids]

    def _bytes_read(self):
        return sum(map(bytes_read, self._pids))

    def _idle_cpu_shares(self):
        before = self._cpu_seconds()
        time.sleep(QUIET_SECONDS)
        shares = [(now - then) / QUIET_SECONDS for now, then in zip(self._cpu_seconds(), before, strict=True)]
        return shares if max(shares) < QUIET_CPU_SHARE else None

    @contextlib.contextmanager
    def _watched(self):
        if not self._watcher:
            yield
            return
        command = self._watcher.replace("{master}", str(self._pids[0])).replace("{slave}", str(self._pids[1]))
        with subprocess.Popen(shlex.split(command), stdout=sys.stderr) as watcher:
            try:
                time.sleep(ATTACH_SECONDS)
                assert not watcher.poll(), f"{command} exited {watcher.returncode}"
                yield
            finally:
                watcher.send_signal(signal.SIGINT)


def run(chosen, size, build, waits_for_checkpoints=True, watcher=None):
    """Returns the figures of one run, on a new pair from the build folder."""
    harness.BUILD = build
    with tempfile.TemporaryDirectory() as folder, harness.Cluster(folder) as cluster:
        pair = Pair(cluster, chosen.is_secured, waits_for_checkpoints, watcher)
        chosen.function(pair, size)
        return pair.figures
