"""Starts, breaks and watches real TandemQ processes. It does not depend on pytest.

A `prefix` is put before a command, and must exec it: for example ["ip", "netns", "exec", "a"].
"""

import contextlib
import errno
import fcntl
import itertools
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TANDEMQ_BUILD", "build")).resolve()
NAMESERVER_PORT = 9876
CLIENT_PORT = 7650
REPLICATION_PORT = 7651

PATIENCE = 60  # seconds after which any wait fails; a passing test never comes near it
POLL_PERIOD = 0.01
STATUS_PERIOD = 0.05  # each question starts a process
FATAL_REPORT = re.compile(r"^.*(Sanitizer|runtime error:|assertion failed).*$", re.MULTILINE)


def binary(name):
    return str(BUILD / "bin" / name)


@contextlib.contextmanager
def locked(path):
    """For what one worker makes in the build folder while the others wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def sanitizer_flags():
    """What a program needs that links this build's libraries."""
    library = next((BUILD / "lib").rglob("libtandemq.so")).read_bytes()
    kinds = {b"libasan": "-fsanitize=address,undefined", b"libtsan": "-fsanitize=thread"}
    return [flag for name, flag in kinds.items() if name in library]


def wait_until(condition, what, timeout=PATIENCE, longest_period=POLL_PERIOD):
    """Returns the first true result of condition(). `what` may be a function, for a late description."""
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        if waited > timeout:
            raise TimeoutError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(min(max(waited / 4, POLL_PERIOD), longest_period))
    return result


def loopback_hosts():
    """Addresses in a random /24 of their own, so that clusters can use the default ports side by side.

    While the iterator lives, an abstract socket's name keeps others from drawing the same."""
    chooser = random.SystemRandom()
    with socket.socket(socket.AF_UNIX) as claim:
        while not claim.getsockname():
            network = f"127.{chooser.randrange(1, 255)}.{chooser.randrange(256)}"
            try:
                claim.bind(f"\0tandemq-tests-{network}")
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        yield from (f"{network}.{number}" for number in range(1, 255))


def numbered(count, start=0):
    return [b"line %d" % number for number in range(start, start + count)]


def as_input(lines):
    return b"".join(line + b"\n" for line in lines)


class Process:
    """One run of a program. Its standard error, and unless told otherwise its output, go to files."""

    def __init__(self, command, stem, env=None, stdin=subprocess.PIPE, stdout=None):
        self.command = [str(word) for word in command]
        self.output_path = Path(f"{stem}.out")
        self.log_path = Path(f"{stem}.log")
        self.killed = False
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("TANDEMQ_")}
        with self.output_path.open("wb") as output, self.log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                self.command,
                stdin=stdin,
                stdout=output if stdout is None else stdout,
                stderr=log,
                env=inherited | (env or {}),
            )

    @property
    def running(self):
        return self.popen.poll() is None

    @property
    def code(self):
        return self.popen.returncode

    @property
    def output(self):
        return self.output_path.read_bytes()

    @property
    def lines(self):
        """The complete lines of the output so far."""
        return self.output.split(b"\n")[:-1]

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def output_ends_with(self, data):
        with self.output_path.open("rb") as output:
            output.seek(max(output.seek(0, os.SEEK_END) - len(data), 0))
            return output.read() == data

    def wait_for_more_output(self, unless):
        """Patience covers one step, because the time for all grows with the backlog that a test has built."""
        size = self.output_path.stat().st_size
        wait_until(
            lambda: (
                self.output_path.stat().st_size > size or self.output_ends_with(unless) or not self.running
            ),
            f"output after {size} bytes",
        )

    def write(self, data):
        self.popen.stdin.write(data)
        self.popen.stdin.flush()

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self):
        """Ends the input, waits for the exit, and returns the process."""
        self._close_input()
        self.popen.wait(PATIENCE)
        return self

    def succeed(self):
        assert self.wait().code == 0, f"{self.command} exited {self.code}: {self.log}"
        return self

    def complaint(self):
        """Waits for a failure, and returns its one line."""
        assert self.wait().code > 0, f"{self.command} exited {self.code}: {self.log}"
        assert self.log.count("\n") == 1, self.log
        return self.log

    def wait_for_lines(self, count):
        wait_until(lambda: self.output.count(b"\n") >= count or not self.running, f"{count} lines")
        assert len(self.lines) >= count, f"{self.command} exited {self.code}: {self.log}"

    def wait_for_log(self, pattern):
        return wait_until(lambda: re.search(pattern, self.log), lambda: f"{pattern!r} in:\n{self.log}")

    def kill(self):
        if self.running:
            self.killed = True
            self.popen.kill()
        self.wait()

    def freeze(self):
        self.signal(signal.SIGSTOP)
        wait_until(lambda: self._threads_are("Tt"), "the process to stop")

    def thaw(self):
        self.signal(signal.SIGCONT)

    def is_asleep(self):
        """No thread runs, or waits for a core or the disk."""
        return self._threads_are("S")

    def peak_memory(self):
        """The most bytes that have been resident."""
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024

    def cpu_seconds(self):
        threads = Path(f"/proc/{self.popen.pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    def faults(self):
        """Crashes, sanitizer reports and failed assertions."""
        found = [match[0] for match in FATAL_REPORT.finditer(self.log)]
        if not self.running and self.code < 0 and not self.killed:
            found.append(f"died of signal {-self.code}")
        return [f"{self.log_path}: {fault}" for fault in found]

    def _threads_are(self, states):
        return all(_is_in(task, states) for task in Path(f"/proc/{self.popen.pid}/task").iterdir())

    def _close_input(self):
        try:
            if self.popen.stdin is not None:
                self.popen.stdin.close()
        except BrokenPipeError:
            pass  # it exited without reading everything, which its exit code tells


def _is_in(task, states):
    try:
        return (task / "stat").read_text().rpartition(")")[2].split()[0] in states
    except (FileNotFoundError, ProcessLookupError):
        return True


class Server:
    """A name server or a broker: an address and a data folder that outlive each of its processes."""

    def __init__(self, cluster, program, name, host, flags, prefix, data=None):
        self.cluster = cluster
        self.name = name
        self.host = host
        self.data = data or cluster.folder / name
        self.command = [*prefix, binary(program), "--host", host, "--data", self.data, *flags]
        self.process = None

    def start(self):
        assert self.process is None or not self.process.running
        self.process = self.cluster.launch(self.command, self.name)
        return self

    def kill(self):
        assert self.process.running, f"{self.name} had exited: {self.process.log}"
        self.process.kill()

    def stop(self):
        self.process.signal(signal.SIGTERM)
        self.process.succeed()

    def wipe(self):
        assert not self.process.running
        shutil.rmtree(self.data)

    def freeze(self):
        self.process.freeze()

    def thaw(self):
        self.process.thaw()


class Cluster:
    """Owns every process that it starts. Use it in a `with` block, or call close()."""

    def __init__(self, folder, hosts=None, client_prefix=()):
        self.folder = Path(folder)
        self.hosts = iter(hosts or loopback_hosts())
        self.client_prefix = list(client_prefix)
        self.client_flags = []  # such as credentials
        self.nameservers = []
        self.brokers = {}
        self.processes = []
        self.closers = []  # for servers that must not be killed
        self._serial = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """Ends all processes, and fails if any of them has crashed or reported a fault."""
        for close in self.closers:
            close()
        for process in reversed(self.processes):
            process.kill()
        faults = [fault for process in self.processes for fault in process.faults()]
        assert not faults, "\n".join(faults)

    def launch(self, command, label, **options):
        process = Process(command, self.folder / f"{next(self._serial):03}-{label}", **options)
        self.processes.append(process)
        return process

    # Servers. The add_ methods do not start them.

    def new_place(self):
        """A host for a server, and the prefix of its command."""
        return next(self.hosts), ()

    def add_nameserver(self, *flags, host=None, prefix=()):
        name = f"ns{len(self.nameservers) + 1}"
        server = Server(self, "tandemq-nameserver", name, host or next(self.hosts), flags, prefix)
        self.nameservers.append(server)
        return server

    def add_broker(self, name, *flags, group="g", host=None, prefix=(), data=None):
        flags = ["--name", name, "--group", group, *flags]
        if self.nameservers:
            flags += ["--nameservers", _host_list(self.nameservers)]
        self.brokers[name] = Server(
            self, "tandemq-broker", name, host or next(self.hosts), flags, prefix, data
        )
        return self.brokers[name]

    def start_nameservers(self, count=3):
        for _ in range(count):
            self.add_nameserver().start()
        self.wait_for_nameservers()

    def start_pair(self, *flags, nameservers=3):
        """Brokers a and b; either may be the master."""
        self.start_nameservers(nameservers)
        for name in "ab":
            self.add_broker(name, *flags).start()
        self.wait_for_pair()
        return self

    def start_lone(self, *flags):
        broker = self.add_broker("lone", *flags).start()
        self.wait_for_master()
        return broker

    # The tandemq command.

    @property
    def target(self):
        return [*self.addresses, *self.client_flags]

    @property
    def addresses(self):
        if self.nameservers:
            return ["--nameservers", _host_list(self.nameservers)]
        return ["--broker", _host_list(self.brokers.values())]

    def spawn(self, *words, target=None, **options):
        target = self.target if target is None else target
        return self.launch([*self.client_prefix, binary("tandemq"), *words, *target], words[0], **options)

    def run(self, *words, data=b"", **options):
        """Runs to the end with `data` as its input, whatever the exit code."""
        path = self.folder / f"{next(self._serial):03}-input"
        path.write_bytes(data)
        with path.open("rb") as stdin:
            path.unlink()
            return self.spawn(*words, stdin=stdin, **options).wait()

    def send(self, lines, *flags, queue="q", to=None, **options):
        self.run("send", to or f"queue:{queue}", *flags, data=as_input(lines), **options).succeed()

    def receive(self, count, *flags, queue="q", source=None, **options):
        source = source or f"queue:{queue}"
        return self.run("receive", source, "--count", count, *flags, **options).succeed().lines

    def receive_json(self, count, *flags, **options):
        return [json.loads(line) for line in self.receive(count, "--json", *flags, **options)]

    def browse(self, *flags, queue="q"):
        return self.run("browse", f"queue:{queue}", *flags).succeed().lines

    def expect_exactly(self, lines, **options):
        """Drains the queue. A marker sent behind the lines proves that there is nothing else."""
        self.send([b"the end"], **options)
        receiver = self.spawn("receive", f"queue:{options.pop('queue', 'q')}", **options)
        while receiver.running and not receiver.output_ends_with(b"the end\n"):
            receiver.wait_for_more_output(unless=b"the end\n")
        receiver.signal(signal.SIGTERM)
        got = receiver.succeed().lines[:-1]
        for index, (expected, line) in enumerate(itertools.zip_longest(lines, got)):
            assert line == expected, f"message {index} of {len(got)} is {line!r:.80}, not {expected!r:.80}"

    # Status.

    def status(self):
        """The JSON of `tandemq status`, or None if nobody answers."""
        process = self.run("status", "--json")
        status = json.loads(process.output) if process.code == 0 else None
        if not process.faults():  # polling would otherwise leave thousands of files
            self.processes.remove(process)
            process.output_path.unlink()
            process.log_path.unlink()
        return status

    def wait_for_status(self, condition, what):
        latest = None

        def holds():
            nonlocal latest
            crashed = [p for p in self.processes if not p.running and p.code < 0 and not p.killed]
            assert not crashed, crashed[0].log
            latest = self.status()
            return latest is not None and condition(latest)

        return wait_until(
            holds,
            lambda: f"{what}; the status is {json.dumps(latest, indent=1)}",
            longest_period=STATUS_PERIOD,
        )

    def wait_for_nameservers(self):
        self.wait_for_status(
            lambda status: all(n["reachable"] for n in status["nameservers"]), "name servers"
        )

    def wait_for_group(self, condition=lambda group: True, what="the group", name="g"):
        name = name if self.nameservers else ""  # a lone broker is in no group

        def find(status):
            return next((g for g in status["groups"] if g["name"] == name and condition(g)), None)

        return self.wait_for_status(find, what)

    def wait_for_master(self, after_epoch=-1, name="g"):
        """Returns the master once it serves in a later epoch."""
        states = ("serving", "degraded", "alone")
        group = self.wait_for_group(
            lambda g: g["state"] in states and g["epoch"] > after_epoch, "a master", name
        )
        return self.brokers[group["master"]["name"]]

    def wait_for_pair(self, after_epoch=-1):
        """Returns the master and the slave, once that is in sync in a later epoch."""

        def is_ready(group):
            # A slave can be in sync before its master has opened its ports.
            is_in_sync = group["slave"] and group["slave"]["in_sync"]
            return is_in_sync and group["state"] != "starting" and group["epoch"] > after_epoch

        group = self.wait_for_group(is_ready, "a pair in sync")
        return self.brokers[group["master"]["name"]], self.brokers[group["slave"]["name"]]

    def wait_for_broker(self, broker, **expected):
        """Returns the broker's entry in the status once it has these values."""

        def find(status):
            entries = (entry for group in status["groups"] for entry in group["brokers"])
            return next(
                (e for e in entries if e["name"] == broker.name and expected.items() <= e.items()), None
            )

        return self.wait_for_status(find, f"{broker.name} to have {expected}")

    def epoch(self):
        return self.wait_for_group()["epoch"]

    def fail_over(self):
        """Kills the master and restarts it. Returns the new master and slave, in sync again."""
        master, _ = self.wait_for_pair()
        epoch = self.epoch()
        master.kill()
        self.wait_for_master(epoch)
        master.start()
        return self.wait_for_pair(epoch)


def _host_list(servers):
    return ",".join(server.host for server in servers)
