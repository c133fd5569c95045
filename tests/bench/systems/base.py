"""What the benchmark needs of a broker."""

import re

import harness

START_SECONDS = 300
JVM_FLAGS = ["-XX:+UseParallelGC", "-Xms512m", "-Xmx2g", "-Djava.net.preferIPv4Stack=true"]


class System:
    """The cluster owns its processes, and lends it a folder and loopback addresses.

    install() fetches it and sets `version`. start() returns once every copy is in place, with `host` set to
    the address for clients and `processes` to all that count as the broker.
    """

    title: str
    clients: tuple[str, ...]
    durability: str
    tuning: str

    syncs = True  # whether some copy is synced before a confirm
    queue_type = "quorum"  # what the AMQP client declares

    version = None
    cluster = None
    host = None
    nameserver = None  # the host that RocketMQ's client asks
    processes = ()

    def install(self):
        raise NotImplementedError

    def start(self, cluster):
        raise NotImplementedError

    def is_whole(self):
        """Whether it has kept every copy since the start, without which its figures would flatter it."""
        return all(process.running for process in self.processes)


def wait_for_log(process, pattern):
    def found():
        if not process.running:
            raise RuntimeError(f"{process.log_path.stem} exited {process.code}:\n{everything_from(process)}")
        return re.search(pattern, everything_from(process))

    return harness.wait_until(found, f"{pattern!r} from {process.log_path.stem}", START_SECONDS)


def everything_from(process):
    return process.output.decode(errors="replace") + process.log
