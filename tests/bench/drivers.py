"""Runs one workload through a client. A result has the keys of `tandemq bench --json`, and the usage."""

import contextlib
import dataclasses
import functools
import itertools
import json
import select
import subprocess
import time
from pathlib import Path

from bench import install, usage

JAVA_WINDOW = 1000
NATIVE_WINDOW = 4096  # the default of `tandemq bench`
RISE = 1.03  # a rate that beats the best before it by less has not risen
COMPILING_CORES = 0.1  # JVMs whose compilers take less have little left to compile
ANSWER_SECONDS = 180  # longer than the driver itself puts up with a stall
LIBRARIES = {
    "amqp": ("RabbitMQ's Java client", "amqp-client"),
    "jms": ("ActiveMQ's OpenWire client", "activemq-client"),
    "nats": ("jnats", "jnats"),
    "rocketmq": ("RocketMQ's Java client", "rocketmq-client"),
}
JVM_FLAGS = ["-XX:+UseSerialGC", "-Xms1g", "-Xmx2g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]


class RunError(Exception):
    """A run did not complete, or a message did not arrive exactly once."""


def describe(client):
    if client == "native":
        return "`tandemq bench`"
    title, artifact = LIBRARIES[client]
    return f"{title} {install.jar_version(artifact)}"


def window(client, workload):
    """Of each producer."""
    return workload.in_flight or (NATIVE_WINDOW if client == "native" else JAVA_WINDOW)


def is_warm(steps):
    """Whether the rate has not risen in the last two of these runs, and the JVMs' compilers have gone quiet.

    The rate alone would not tell: it can stand still while they work, and a fixed one always does."""
    rates = [step["messages_per_second"] for step in steps]
    if len(rates) < 3 or max(rates[-2:]) > RISE * max(rates[:-2]):
        return False
    return steps[-1]["compiler_cpu_seconds"] < COMPILING_CORES * steps[-1]["seconds"]


def warm_up(run, step_seconds, steps_max):
    """Repeats `run` until it is warm, or has run `steps_max` times. Returns an account of that."""
    started, steps = time.monotonic(), []
    while len(steps) < steps_max and not is_warm(steps):
        steps.append(run(step_seconds))
    rates = [step["messages_per_second"] for step in steps]
    return {"seconds": time.monotonic() - started, "rates": rates, "settled": is_warm(steps)}


def _thread_seconds(processes):
    """The CPU time of each thread, by its id and name."""
    found = {}
    for process in processes:
        for task in Path(f"/proc/{process.popen.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has ended meanwhile
                name, _, fields = (task / "stat").read_text().partition("(")[2].rpartition(")")
                found[task.name, name] = sum(map(int, fields.split()[11:13])) / usage.TICKS_PER_SECOND
    return found


@contextlib.contextmanager
def _threads_metered(processes):
    """Yields a list that afterwards has each thread's name, and its CPU seconds during the block."""
    before, used = _thread_seconds(processes), []
    yield used
    used += [(key[1], seconds - before.get(key, 0)) for key, seconds in _thread_seconds(processes).items()]


def _compiler_seconds(threads):
    return sum(seconds for name, seconds in threads if name.startswith(("C1 Compiler", "C2 Compiler")))


class Clients:
    """The clients of one started system. All Java ones share a JVM, which ends with the system's cluster."""

    def __init__(self, system):
        self.system = system
        self._jvm = None
        self._serial = itertools.count(1)

    @contextlib.contextmanager
    def connected(self, client, workload, destination=None):
        """Yields a function that makes a run of so many seconds. A Java client's runs share connections."""
        if client == "native":
            yield functools.partial(self._run_native, workload, destination)
            return
        self._connect_java(client, workload, destination or self._new_destination())
        yield self._run_java
        self._ask("close")

    def _new_destination(self):
        return f"bench-{next(self._serial)}"

    def _run_native(self, workload, destination, seconds):
        destination = destination or self._new_destination()
        flags = ["--duration", f"{max(round(seconds * 1000), 1)}ms", "--size", workload.size]
        flags += ["--producers", workload.producers, "--subscribers", workload.subscribers]
        flags += ["--in-flight", workload.in_flight] if workload.in_flight else []
        flags += ["--rate", workload.rate] if workload.rate else []
        kind = "topic" if workload.subscribers > 1 else "queue"
        with usage.metered(self.system.processes) as used:
            bench = self.system.cluster.spawn("bench", f"{kind}:{destination}", "--json", *flags)
            bench.popen.wait()  # it has time-outs of its own
        if bench.code != 0:
            raise RunError(bench.log)
        return json.loads(bench.output) | used | {"compiler_cpu_seconds": 0}

    def _connect_java(self, client, workload, destination):
        if self._jvm is None:
            logs = f"-Drocketmq.log.root={self.system.cluster.folder / 'client-logs'}"
            command = ["java", *JVM_FLAGS, logs, "-cp", install.class_path(), "Driver"]
            self._jvm = self.system.cluster.launch(command, "driver", stdout=subprocess.PIPE)
        host = self.system.nameserver if client == "rocketmq" else self.system.host
        plan = dataclasses.asdict(workload) | {"client": client, "host": host, "destination": destination}
        plan |= {"in_flight": window(client, workload), "queue_type": self.system.queue_type}
        del plan["title"]
        self._ask(json.dumps(plan))

    def _run_java(self, seconds):
        before = usage.cpu_seconds(self._jvm)
        with (
            _threads_metered(self.system.processes) as broker_threads,
            _threads_metered([self._jvm]) as driver_threads,
            usage.metered(self.system.processes) as used,
        ):
            result = json.loads(self._ask(str(seconds), seconds))
        used["driver_cpu_seconds"] = usage.cpu_seconds(self._jvm) - before
        used["driver_busiest_thread_seconds"] = max(seconds for _, seconds in driver_threads)
        used["compiler_cpu_seconds"] = _compiler_seconds(broker_threads + driver_threads)
        return result | used

    def _ask(self, line, seconds=0):
        self._jvm.write(f"{line}\n".encode())
        output = self._jvm.popen.stdout
        if not select.select([output], [], [], seconds + ANSWER_SECONDS)[0]:
            raise RunError(f"the driver did not answer {line}\n{self._jvm.log}")
        if not (answer := output.readline()):
            raise RunError(self._jvm.wait().log)
        return answer
