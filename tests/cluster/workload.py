"""The clients of a fault run, and the history that they record.

To add a client, write a program that prints the events of history.py and ends when its input does, and
give it a line in _start_clients.
"""

import json
import os
import socket
import sys
from pathlib import Path

import jms_clients
from harness import PATIENCE, SOURCE, binary
from history import History

QUEUES = ("plain", "work", "left", "right", "kept", "jms-plain", "jms-work", "jms-left", "jms-right")
QUEUES += ("amqp-work", "amqp-done", "stomp-work", "stomp-done", "pinned", "one-address", "careless")
DUPLICATE_WINDOW = 100_000

# The protocols are crossed: JMS, AMQP and STOMP clients each consume what all the others have sent.
JMS_COMPETITORS = jms_clients.competitors("jms-work", "jms-left", "jms-right")
JMS_CLIENTS = {
    "jms-producer": ("produce", "jms-plain"),
    "jms-feeder": ("produce+urgent", "jms-work"),
    "jms-to-amqp": ("produce", "amqp-work"),
    "jms-to-stomp": ("produce", "stomp-work"),
    **JMS_COMPETITORS,
    **jms_clients.readers("jms-right"),
}
LISTING_CLIENTS = {
    "amqp-producer": ("amqp", "produce", "stomp-work"),
    "stomp-producer": ("stomp", "produce", "amqp-work"),
    "amqp-to-jms": ("amqp", "produce", "jms-work"),
    "stomp-to-jms": ("stomp", "produce", "jms-work"),
    "amqp-transactor": ("amqp", "transact", "amqp-work", "amqp-done"),
    "stomp-transactor": ("stomp", "transact", "stomp-work", "stomp-done"),
}
SCRIPT_PATH = {"PYTHONPATH": os.pathsep.join(str(SOURCE / "tests" / part) for part in ("process", "interop"))}


def fill_duplicate_window(testbed):
    """The workload would take most of an hour over that, and the growth would hide a leak."""
    send = b"SEND\ndestination:/topic/unheard\npersistent:true\nx-deduplication-id:%d\n\n\0"
    host = testbed.wait_for_master().host
    with testbed.clients.entered():
        connection = socket.create_connection((host, 61613), PATIENCE)
    with connection:
        connection.sendall(b"CONNECT\n\n\0" + b"".join(send % number for number in range(DUPLICATE_WINDOW)))
        connection.sendall(b"DISCONNECT\nreceipt:1\n\n\0")
        assert b"RECEIPT" in connection.makefile("rb").read()


class Workload:
    def __init__(self, testbed, seed):
        self.testbed = testbed
        self.history = History()
        self.is_drained = False
        self.dead_letters = []
        self._seed = seed
        self._processes = {}
        self._events = {}
        self._offsets = {}
        self._steady = []
        self._start_clients()

    def _start_clients(self):
        # Nobody reads `kept` before the end, so its messages must survive every fault of the run.
        self._start_native("stock", "stock", "kept", steady=False).succeed()
        self._start_jms()
        self._start_native("pipeline", "pipeline", "plain")
        self._start_native("producer", "produce", "plain")
        self._start_native("laggard", "lag", "plain", steady=False)
        self._start_native("feeder", "produce", "work")
        for number in (1, 2):
            self._start_native(f"transactor-{number}", "transact", "work", "left", "right")
            self._start_native(f"competitor-{number}", "consume", "right")
        self._start_native("consumer", "consume", "left")
        script = Path(__file__).with_name("pinned_client.py")
        for broker in self.testbed.brokers.values():
            name = f"pinned-{broker.name}"
            command = [sys.executable, script, name, broker.name, broker.host, "pinned"]
            self._start(name, command, steady=False, env=SCRIPT_PATH)
        self._start_native("pinned-reader", "consume", "pinned", steady=False)
        self._start_listing()
        self._start_with_one_address()
        self.testbed.run("create", "stream:events", "--keep-size", "256KiB").succeed()
        command = [
            sys.executable,
            Path(__file__).with_name("stream_client.py"),
            "streamer",
            self._hosts(),
            "events",
        ]
        self._start("streamer", command, steady=True, env=SCRIPT_PATH)

    def _hosts(self):
        return ",".join(broker.host for broker in self.testbed.brokers.values())

    def _start_listing(self):
        script = Path(__file__).with_name("listing_client.py")
        for name, words in LISTING_CLIENTS.items():
            self._start(
                name, [sys.executable, script, name, self._hosts(), *words], steady=True, env=SCRIPT_PATH
            )
        for queue in ("amqp-done", "stomp-done"):
            self._start_native(f"{queue}-reader", "consume", queue)

    def _start_with_one_address(self):
        """At any time those of one broker enter through the slave."""
        here = Path(__file__).parent
        for broker, protocol in zip(self.testbed.brokers.values(), ("amqp", "stomp"), strict=True):
            name = f"only-{broker.name}"
            command = [sys.executable, here / "listing_client.py", name, broker.host, protocol, "produce"]
            self._start(name, [*command, "one-address"], steady=False, env=SCRIPT_PATH)
            name = f"careless-{broker.name}"
            command = [sys.executable, here / "careless_client.py", name, broker.host, "careless"]
            self._start(name, command, steady=False, env=SCRIPT_PATH)
        for queue in ("one-address", "careless"):
            self._start_native(f"{queue}-reader", "keep-up", queue, steady=False)

    def _start_jms(self):
        jvm, events = jms_clients.start(self.testbed, self._seed, JMS_CLIENTS, jms_clients.IMPATIENT)
        for name, (habits, *_) in JMS_CLIENTS.items():
            self._follow(name, jvm, events[name], steady=not habits.startswith("consume"))
        for queue in ("jms-work", "amqp-work", "stomp-work"):
            self._start_native(f"native-to-{queue}", "produce", queue)
        self._start_native("jms-laggard", "lag", "jms-plain", steady=False)
        self._start_native("jms-reader", "consume", "jms-left")

    def _start_native(self, name, role, *queues, steady=True):
        seed = (self._seed + len(self._processes)) % 2**32
        nameservers = ",".join(server.host for server in self.testbed.nameservers)
        return self._start(name, [binary("workload-client"), name, seed, nameservers, role, *queues], steady)

    def _start(self, name, command, steady, **options):
        process = self.testbed.launch([*self.testbed.client_prefix, *command], name, **options)
        self._follow(name, process, process.output_path, steady)
        return process

    def _follow(self, name, process, events, steady):
        """A `steady` client gets something done all the time, so its silence is an outage."""
        self._processes[name] = process
        self._events[name] = events
        self._offsets[name] = 0
        if steady:
            self._steady.append(name)

    def read(self):
        """Adds the clients' new events to the history."""
        for name, events in self._events.items():
            with events.open("rb") as output:
                output.seek(self._offsets[name])
                whole_lines, newline, _ = output.read().rpartition(b"\n")
            self._offsets[name] += len(whole_lines) + len(newline)
            for line in whole_lines.decode().splitlines():
                self.history.add(name, line)

    def unserved_since(self, time):
        """The steady clients that have not yet begun something after `time` and seen it succeed."""
        self.read()
        for name, process in self._processes.items():
            assert process.running or process.code == 0, f"{name} exited {process.code}: {process.log}"
        return [name for name in self._steady if self.history.served.get(name, 0) <= time]

    def missing_fired(self, since, until):
        """The fire-and-forget sends of that time which nobody has received yet."""
        self.read()
        fired = self.history.fired
        fired[:] = [message for message in fired if message.sent >= since and not message.receipts]
        return [message.name for message in fired if message.sent < until]

    def stop(self):
        for process in self._processes.values():
            process.succeed()

    def drain(self):
        """Reads every queue to its end, once the clients have stopped."""
        for queue in QUEUES:
            self._start_native(f"drain-{queue}", "drain", queue, steady=False).succeed()
        listing = self.testbed.run("browse", "queue:ActiveMQ.DLQ", "--json").succeed()
        self.dead_letters = [json.loads(line)["death"] for line in listing.lines]
        self.is_drained = True
