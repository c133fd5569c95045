"""Fire-and-forget sends outlive a hand-over and a deposed master, and are stored once."""

import contextlib
import itertools
import signal
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import amqp_wire
import pika
import pytest
import raw
import web
from careless import SENDERS, Amqp, Stomp, has_ended, take_exactly
from harness import PATIENCE, REPLICATION_PORT, numbered, wait_until
from rabbit import Rabbit
from relay import Relay

DETOUR_PORT = REPLICATION_PORT + 1
CONFIRM = 6  # the type of the slave's frame

ENTRIES = pytest.mark.parametrize("entry", [0, 1], ids=["direct", "through the slave"])


def connect_all(broker):
    return {protocol: kind(broker.host, protocol) for protocol, kind in SENDERS.items()}


def fire_all(senders, bodies):
    for sender, body in itertools.product(senders.values(), bodies):
        sender.fire(body)


def expect_all(cluster, bodies):
    for protocol in SENDERS:
        assert take_exactly(cluster, protocol, len(bodies), protocol) == bodies, protocol


def wait_for_salvage(broker, count):
    wait_until(lambda: web.metric(broker, "salvage_stored_total") >= count, "the salvage")


@ENTRIES
@pytest.mark.parametrize("hangs_up", [False, True], ids=["stays", "hangs up"])
def test_a_master_that_wakes_up_deposed_hands_over_what_its_sockets_have(pair, entry, hangs_up):
    brokers, epoch = pair.wait_for_pair(), pair.epoch()
    senders = connect_all(brokers[entry])
    brokers[0].freeze()
    fire_all(senders, numbered(100))
    pair.wait_for_master(epoch)
    for sender in senders.values() if hangs_up else ():
        sender.close()
    brokers[0].thaw()
    wait_for_salvage(brokers[0], 100 * len(SENDERS))
    expect_all(pair, numbered(100))
    brokers[0].process.wait_for_log(r"salvaged fire-and-forget sends: the master has stored \d+")
    assert web.metric(brokers[0], "salvage_waiting") == web.metric(brokers[0], "salvage_refused_total") == 0


def test_what_the_slave_has_of_the_uncommitted_is_not_stored_again(cluster):
    """The slave gets the batches, and the master never hears that."""
    timeouts, is_deaf = ("--slave-timeout", "2s", "--master-timeout", "2500ms"), threading.Event()
    cluster.start_nameservers()
    master = cluster.add_broker("a", *timeouts, "--advertise-replication-port", DETOUR_PORT).start()
    cluster.wait_for_master()
    with Relay(
        (master.host, DETOUR_PORT),
        (master.host, REPLICATION_PORT),
        lambda kind, _: kind != CONFIRM or not is_deaf.is_set(),
    ):
        slave = cluster.add_broker("b", *timeouts).start()
        assert cluster.wait_for_pair() == (master, slave)
        epoch, senders = cluster.epoch(), connect_all(master)
        is_deaf.set()
        fire_all(senders, numbered(20))
        wait_until(lambda: web.api(master, "GET", "status")["messages"] == 60, "the master to take them")
        wait_until(master.process.is_asleep, "the master to write them")
        master.freeze()
        cluster.wait_for_master(epoch)
        fire_all(senders, numbered(20, 20))
        master.thaw()
        expect_all(cluster, numbered(40))
    master.process.wait_for_log(r"had [1-9]\d* already")


class Stream(threading.Thread):
    """Fires without a pause, and connects again to any broker when it is told that the connection is over."""

    def __init__(self, protocol, brokers):
        super().__init__(daemon=True)
        self.protocol, self.hosts = protocol, itertools.cycle(broker.host for broker in brokers)
        self.fired, self.connections, self.goes_on = 0, 0, True
        self.start()

    def run(self):
        while self.goes_on:
            try:
                sender = SENDERS[self.protocol](next(self.hosts), self.protocol)
            except (OSError, AssertionError, AttributeError):
                continue
            self.connections += 1
            try:
                while self.goes_on and not has_ended(sender):
                    sender.fire(b"line %d" % self.fired)
                    self.fired += 1
                    time.sleep(0.001)
            except OSError:
                pass
            sender.close()

    def wait_for_more(self):
        enough = self.fired + 100
        wait_until(lambda: self.fired >= enough, f"{self.protocol} to go on")


def test_a_switchover_and_a_rolling_restart_lose_none(pair):
    master, slave = pair.wait_for_pair()
    streams = [Stream(protocol, [master, slave]) for protocol in SENDERS]

    def restart(broker):
        broker.stop()
        pair.wait_for_master()
        broker.start()
        wait_until(lambda: "in-sync" in broker.process.log, "the broker to be in sync")

    for step in (
        lambda: pair.run("switchover").succeed(),
        *(lambda b=b: restart(b) for b in (master, slave) * 2),
    ):
        for stream in streams:
            stream.wait_for_more()
        pair.wait_for_pair()
        step()
    for stream in streams:
        stream.wait_for_more()
        stream.goes_on = False
        stream.join()
        assert stream.connections >= 3
        got = take_exactly(pair, stream.protocol, stream.fired, stream.protocol)
        assert sorted(got) == sorted(numbered(stream.fired))


@ENTRIES
def test_a_client_that_never_reads_loses_nothing_and_is_reset(pair, entry):
    brokers = pair.wait_for_pair()
    sender = Stomp(brokers[entry].host, "q")
    pair.run("switchover").succeed()
    fired = []

    def is_reset():
        try:
            sender.fire(body := b"line %d" % len(fired))
        except ConnectionError:
            return True
        return fired.append(body)

    wait_until(is_reset, "the reset")
    assert take_exactly(pair, "stomp", len(fired), "q") == fired


def test_a_flood_that_never_reads_does_not_hold_up_a_hand_over(pair):
    master, _ = pair.wait_for_pair()
    sender = Stomp(master.host, "q")
    flood = b"SEND\ndestination:/queue/q\npersistent:true\n\nx\0" * 20
    is_over = threading.Event()

    def send():
        while not is_over.wait(0.0002):
            sender.socket.sendall(flood)

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send)
        try:
            wait_until(lambda: web.api(master, "GET", "status")["messages"] > 0, "the flood")
            pair.run("switchover").succeed()
            wait_for_salvage(master, 1)
            assert not sending.done(), "the hand-over has waited until the client was reset"
        finally:
            is_over.set()


STOPS = pytest.mark.parametrize(
    ("entry", "stopping"),
    [(0, 0), (1, 0), (1, 1)],
    ids=["direct", "through the slave", "through the slave that stops"],
)


@STOPS
def test_a_broker_that_stops_lets_a_slow_consumer_read_its_automatic_deliveries(pair, entry, stopping):
    brokers = pair.wait_for_pair()
    lines, got = numbered(200), []
    pair.send([line.ljust(4000) for line in lines])

    def handle(_channel, _method, _properties, body):
        if not got:
            brokers[stopping].process.signal(signal.SIGTERM)
        got.append(body.rstrip())
        time.sleep(0.02)

    with Rabbit(brokers[entry].host) as rabbit, pytest.raises(pika.exceptions.ConnectionClosedByBroker):
        rabbit.channel.basic_consume("q", handle, auto_ack=True)
        rabbit.channel.start_consuming()
    assert len(got) >= 140  # pika drops the last two reads, of 100 KB each, when it finds the farewell
    brokers[stopping].process.succeed()


@STOPS
def test_a_stop_loses_no_automatic_delivery_that_waits_behind_full_sockets(pair, entry, stopping):
    brokers = pair.wait_for_pair()
    lines, got = [line.ljust(4000) for line in numbered(8000)], bytearray()
    pair.send(lines)
    reader = Stomp(brokers[entry].host, "q")
    reader.socket.sendall(b"SUBSCRIBE\nid:1\ndestination:/queue/q\n\n\0")
    while data := reader.socket.recv(30_000):
        if len(got) < 1_000_000 <= len(got) + len(data):
            brokers[stopping].process.signal(signal.SIGTERM)
        got += data
        time.sleep(0.01)
        with contextlib.suppress(ConnectionError):
            reader.socket.sendall(b"\n")  # a heartbeat
    reader.close()
    brokers[stopping].process.succeed()
    frames = [frame.lstrip().split(b"\n\n", 1) for frame in got.split(b"\0")[:-1]]
    read = [body for head, body in frames if head.startswith(b"MESSAGE")]
    assert read == lines[: len(read)]
    assert lines.index(pair.receive(1)[0]) <= len(read)  # the last ones may come again


def test_a_lone_broker_that_stops_stores_what_its_sockets_have(lone):
    senders = connect_all(lone)
    lone.freeze()
    fire_all(senders, numbered(300))
    lone.process.signal(signal.SIGTERM)
    lone.thaw()
    lone.process.succeed()
    for sender in senders.values():
        with pytest.raises(ConnectionError):
            sender.fire(b"too late")
    lone.start()
    expect_all(lone.cluster, numbered(300))


def test_only_sends_that_nobody_repeats_are_salvaged(pair):
    (master, _), epoch = pair.wait_for_pair(), pair.epoch()
    confirmed, transacted, plain = (Amqp(master.host, "q") for _ in range(3))
    stomp = Stomp(master.host, "q")
    master.freeze()
    for sender, mode in ((confirmed, (85, 10, b"\1")), (transacted, (90, 10))):
        sender.socket.sendall(amqp_wire.method(1, *mode))
        sender.fire(b"repeated by its sender")
    stomp.socket.sendall(b"SEND\ndestination:/queue/q\npersistent:true\nreceipt:1\n\nrepeated too\0")
    pair.wait_for_master(epoch)
    master.thaw()
    for sender in (confirmed, transacted, plain, stomp):
        wait_until(lambda sender=sender: has_ended(sender), "the end of the connection")
    confirmed.fire(b"late, and repeated")
    transacted.fire(b"late, and rolled back")
    plain.fire(b"late")
    assert take_exactly(pair, "amqp", 1, "q") == [b"late"]


def test_a_salvaged_send_keeps_its_route_and_properties_and_a_refused_one_is_counted(pair):
    (master, slave), epoch = pair.wait_for_pair(), pair.epoch()
    client = Rabbit(master.host, confirms=False, heartbeat=0)
    for name in ("orders", "doomed"):
        client.channel.exchange_declare(name, "topic", durable=True)
        client.channel.queue_bind(client.queue("q", durable=True), name, "new.*")
    master.freeze()
    client.publish("new.book", "a", exchange="orders", priority=3, headers={"n": 1}, delivery_mode=2)
    client.publish("new.book", "b", exchange="doomed")
    pair.wait_for_master(epoch)
    with Rabbit(slave.host) as reader:
        reader.channel.exchange_delete("doomed")
        master.thaw()
        method, properties, body = reader.get("q")
    assert (method.exchange, method.routing_key, body) == ("orders", "new.book", b"a")
    assert (properties.priority, properties.headers) == (3, {"n": 1})
    wait_until(lambda: web.metric(master, "salvage_refused_total") == 1, "the refusal")
    assert "the exchange doomed does not exist" in slave.process.log


def test_a_backlog_beyond_the_salvages_memory_waits_in_the_socket(cluster):
    cluster.start_pair("--memory-limit", "1MiB")
    (master, _), epoch = cluster.wait_for_pair(), cluster.epoch()
    bodies = [line.ljust(10_000) for line in numbered(1000)]
    sender = Stomp(master.host, "q")
    master.freeze()
    writer = threading.Thread(target=fire_all, args=({"": sender}, bodies))
    writer.start()
    cluster.wait_for_master(epoch)
    master.thaw()
    writer.join()
    sender.close()
    assert take_exactly(cluster, "stomp", len(bodies), "q") == bodies


def offer(master, first, bodies):
    """Plays a former master, and returns how many the master says that it has stored."""
    envelope = struct.pack(">QQQIHBB", 0, 0, 0, 0, 0, 0, 4)
    head = b"\0" + b"\0" + bytes(8) + b"\0" + bytes(8) + b"\0q\0" + bytes(8) + envelope
    lot = b"".join(head + struct.pack(">I", len(body)) + body for body in bodies)
    with contextlib.closing(
        raw.Peer(socket.create_connection((master.host, 7651), PATIENCE), raw.gateway)
    ) as peer:
        peer.socket.sendall(raw.preamble(b"G"))
        peer.write(raw.gateway.Watch(group="g", id=1))
        peer.write(raw.gateway.Salvage(sender=7, first=first), lot)
        return next(each for each in iter(peer.read, None) if isinstance(each, raw.gateway.Salvaged)).stored


def test_a_lot_whose_answer_was_lost_is_stored_once_also_by_the_next_master(pair):
    master, _ = pair.wait_for_pair()
    assert offer(master, 1, numbered(3)) == 3
    assert offer(master, 1, numbered(3)) == 0
    master, _ = pair.fail_over()
    assert offer(master, 1, numbered(3)) == 0
    assert offer(master, 4, numbered(2, 3)) == 2
    pair.expect_exactly(numbered(5))
