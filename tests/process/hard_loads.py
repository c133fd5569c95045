"""Loads that ask much of a broker for each byte that their clients send.

Each gets the master and a size, and checks its own outcome. The tests run them small, and the benchmark
tests/bench/hard_loads at their usual sizes and at ten times those.
"""

import os
import resource
import select
import socket
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import openwire
import remoting
import web
from harness import PATIENCE, wait_until
from pump import Pump, acknowledge, bind, consume, declare, method, prefetch, publish, purge, short
from raw import Client, native

MIB = 1 << 20
LOADS = {}

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def load(what, usual, small):
    """`what` is what the size counts."""

    def register(function):
        LOADS[function.__name__] = function
        function.what, function.usual, function.small = what, usual, small
        return function

    return register


def fan_out(broker, queues, arguments=None):
    pump = Pump(broker)
    pump.calls(f for n in range(queues) for f in (declare(f"q{n}", arguments), bind(f"q{n}", "amq.fanout")))
    return pump


def subscribe_many(broker, count, fields):
    """Returns the connections, which must be kept. They never ping, so they promise a slow heartbeat."""
    clients = [Client(broker, heartbeat_ms=60_000) for _ in range(0, count, 1000)]
    for number in range(count):
        clients[number // 1000].write(native.Subscribe(subscription=number + 1, **fields(number)))
    for number in range(count):
        clients[number // 1000].expect(native.Subscribed, code=native.OK)
    return clients


def subscribe_to_topic(broker, count, selector):
    fields = {"kind": native.TOPIC, "name": "t", "prefetch": 1}
    return subscribe_many(broker, count, lambda number: fields | {"selector": selector(number)})


def send_to_topic(client, sequence, properties, **fields):
    encoded = native.Properties(items=properties).SerializeToString()
    client.send(sequence, encoded, name="t", kind=native.TOPIC, properties_size=len(encoded), **fields)


def read_slowly(sockets, size):
    """Lets each read a little for a second, and then until each has had `size` bytes."""
    left = {peer.fileno(): size for peer in sockets}
    poll, space = select.poll(), bytearray(MIB)
    for descriptor in left:
        poll.register(descriptor, select.POLLIN)
    for step in range(1 << 62):
        if not left:
            return
        ready = poll.poll(PATIENCE * 1000)
        assert ready, f"{len(left)} consumers have yet to get their message"
        for descriptor, _ in ready:
            got = os.readv(descriptor, [memoryview(space)[: 10_000 if step < 10 else MIB]])
            assert got > 0
            left[descriptor] -= got
            if left[descriptor] <= 0:
                poll.unregister(descriptor)
                del left[descriptor]
        time.sleep(0.1 * (step < 10))


def slow_amqp_consumers(broker, count, size, frame_max=131072):
    consumers = [Pump(broker, frame_max) for _ in range(count)]
    for consumer in consumers:
        consumer.call(prefetch(1))
    for number, consumer in enumerate(consumers):
        consumer.send(consume(f"q{number}"))
    read_slowly([consumer.socket for consumer in consumers], size)


def slow_stomp_consumers(broker, destinations, size):
    peers = [socket.create_connection((broker.host, 61613), PATIENCE) for _ in destinations]
    for peer, name in zip(peers, destinations, strict=True):
        peer.sendall(f"CONNECT\n\n\0SUBSCRIBE\ndestination:/queue/{name}\nack:client\n\n\0".encode())
    read_slowly(peers, size)


def jms_properties(texts):
    items = (openwire.string(name)[1:] + b"\x0d" + openwire.array(text)[1:] for name, text in texts.items())
    return openwire.array(openwire.integer(len(texts)) + b"".join(items))


def bind_wildcards(pump, count):
    """A key of many words `a` that ends in `z` reaches every word of these patterns, and matches them."""
    keys = (".".join("#.*" if n >> bit & 1 else "#.a" for bit in range(17)) + ".z" for n in range(count))
    pump.calls([declare("q"), *(bind("q", "amq.topic", key) for key in keys)])


def select_among(broker, selector, properties, matching):
    """200 messages that the selector passes over, and one that it takes."""
    consumer, producer = Client(broker, heartbeat_ms=60_000), openwire.Client(broker)
    consumer.subscribe(1, selector=selector)
    for _ in range(200):
        producer.send(b"no", wait=False, properties=jms_properties(properties))
    assert not producer.send(b"yes", properties=jms_properties(matching)).exception
    assert consumer.take(1)[0][1] == b"yes"


@load("bindings of a headers exchange", 10_000, 2000)
def headers_exchange(broker, size):
    pump = Pump(broker)
    pump.call(declare("q"))
    pump.calls(bind("q", "amq.headers", "", {"tenant": f"t{n}", "kind": "order"}) for n in range(size))
    pump.pump(lambda n: publish("", bytes(50), "amq.headers", {"tenant": f"t{n}", "kind": "order"}), 2 * size)
    assert pump.depth("q") == size


@load("queues with a time to live, for 100 messages", 9999, 1000)
def wide_fan_out(broker, size):
    pump = fan_out(broker, size, {"x-message-ttl": 3_600_000})
    pump.pump(publish("", bytes(100), "amq.fanout"), 100, window=100)
    assert pump.depth("q0") == pump.depth(f"q{size - 1}") == 100


@load("queues, for 1,000 messages in flight", 1000, 100)
def long_fan_out(broker, size):
    pump = fan_out(broker, size)
    pump.pump(publish("", bytes(100), "amq.fanout"), 2000, window=1000)
    assert pump.depth("q0") == pump.depth(f"q{size - 1}") == 2000


@load("slow consumers of one 32 MiB message", 100, 30)
def large_message(broker, size):
    fan_out(broker, size).pump(publish("", os.urandom(32 * MIB), "amq.fanout"), 1)
    slow_amqp_consumers(broker, size, 32 * MIB, frame_max=4096)


@load("small messages with a time to live, then 25 acknowledgements", 1_500_000, 50_000)
def small_backlog(broker, size):
    pump = Pump(broker)
    pump.calls([declare("q", {"x-message-ttl": 86_400_000}), bind("q", "amq.topic", "#")])
    pump.pump(publish("a.routing.key." * 6, bytes(16), "amq.topic"), size, window=8000)
    pump.calls([prefetch(1), consume("q")])
    for _ in range(25):
        pump.send(acknowledge(pump.take()[0]))


@load("slow STOMP consumers of one 32 MiB AMQP message", 100, 30)
def converted_message(broker, size):
    fan_out(broker, size).pump(publish("", os.urandom(32 * MIB), "amq.fanout"), 1)
    slow_stomp_consumers(broker, [f"q{number}" for number in range(size)], 32 * MIB)


@load("slow consumers, each of its own 16 MiB message", 20, 12)
def large_messages(broker, size):
    pump, body = Pump(broker), os.urandom(16 * MIB)
    pump.calls(declare(f"q{number}") for number in range(size))
    pump.pump(lambda number: publish(f"q{number}", body), size, window=1)
    slow_amqp_consumers(broker, size, len(body))


@load("slow readers, each of its own message that inflates to 16 MiB", 20, 12)
def compressed_messages(broker, size):
    producer, body = remoting.Connection(broker.host), zlib.compress(bytes(16 * MIB))
    for _ in range(size):
        producer.send(body, sysFlag=1)
    readers = [Client(broker, heartbeat_ms=60_000) for _ in range(size)]
    for offset, reader in enumerate(readers):
        where = {"kind": native.STREAM, "name": "t", "partition": 1, "start": native.AT_OFFSET}
        reader.write(native.Subscribe(subscription=1, prefetch=1, start_at=offset, **where))
    read_slowly([reader.socket for reader in readers], 16 * MIB)


@load("1 KiB messages of a stream with 1,024 partitions, read while it is written", 300_000, 20_000)
def wide_stream(broker, size):
    broker.cluster.run("create", "stream:s", "--partitions", 1024).succeed()
    words = ["--broker", broker.host]
    receiver = broker.cluster.spawn("receive", "stream:s", "--from", "first", "--count", size, target=words)
    sender = broker.cluster.spawn("send", "stream:s", target=words)
    for _ in range(size // 1000):
        sender.write((b"x" * 1023 + b"\n") * 1000)
    sender.succeed()
    assert receiver.succeed().output_path.stat().st_size == size * 1024


@load("subscribers of a topic, each with a selector", 5000, 1000)
def selective_subscribers(broker, size):
    clients = subscribe_to_topic(broker, size, lambda n: f"n = {n} AND kind LIKE '%der'")
    producer = Client(broker)
    for n in range(500):
        items = [{"name": "kind", "text": "order"}, {"name": "n", "integer": n}]
        send_to_topic(producer, n + 1, items)
    assert sorted(header.subscription for header, _ in clients[0].take(500)) == list(range(1, 501))


@load("subscribers of a topic, each with a LIKE for 50,000 bytes", 1000, 100)
def searching_subscribers(broker, size):
    clients = subscribe_to_topic(broker, size, lambda n: f"p LIKE '%a_{n}-%'")
    Pump(broker).pump(lambda n: publish("t", b"", "amq.topic", {"p": f"{'a' * 50_000}-{n}-"}), 5)
    assert sorted(header.subscription for header, _ in clients[0].take(5)) == [1, 2, 3, 4, 5]


@load("subscribers of a topic, each with a LIKE for 60,000 bytes of a scheduled message", 1000, 100)
def scheduled_search(broker, size):
    clients = subscribe_to_topic(broker, size, lambda n: f"p LIKE '%{'a_' * 100}{n}-%'")
    producer = Client(broker)
    for n in range(2):
        send_to_topic(producer, n + 1, [{"name": "p", "text": f"{'a' * 60_000}-{n}-"}], delay_ms=1)
    producer.wait_confirmed(2)
    assert [header.subscription for header, _ in clients[0].take(2)] == [1, 2]


@load("bindings with 17 wildcards `#` each, for keys of 120 words", 10_000, 2000)
def wildcard_bindings(broker, size):
    pump = Pump(broker)
    bind_wildcards(pump, size)
    pump.pump(lambda n: publish("a." * 119 + "zy"[n % 2], b"", "amq.topic"), 20)
    assert pump.depth("q") == 10


@load("consumers with selectors, on a queue with 2,000 messages", 1000, 200)
def selective_consumers(broker, size):
    pump = Pump(broker)
    pump.call(declare("q"))
    pump.pump(publish("q", b"no", headers={"n": -1}), 2000)
    clients = subscribe_many(broker, size, lambda n: {"name": "q", "prefetch": 1, "selector": f"n = {n}"})
    pump.pump(publish("q", b"yes", headers={"n": size - 1}), 1)
    assert clients[-1].take(1)[0][1] == b"yes"


@load("bytes of text under a LIKE pattern of 1,000", 100_000, 20_000)
def long_pattern(broker, size):
    select_among(broker, f"p LIKE '%{'a_' * 498}b%'", {"p": b"a" * size}, {"p": b"a" * size + b"b"})


@load("properties under a selector of 250 names", 6000, 1000)
def many_properties(broker, size):
    selector = " OR ".join(f"s{number} = 'x'" for number in range(250))
    select_among(broker, selector, {f"p{number}": b"" for number in range(size)}, {"s249": b"x"})


@load("queues, and a fiftieth as many wildcard consumers", 9999, 2000)
def wildcard_consumers(broker, size):
    pump = Pump(broker)
    pump.calls(declare(f"d.{number}.q") for number in range(size))
    clients = subscribe_many(broker, size // 50, lambda n: {"name": f"d.{n}.>", "prefetch": 1})
    pump.pump(publish("d.0.q", b"yes"), 1)
    assert clients[0].take(1)[0][1] == b"yes"


@load("sends in each of ten transactions", 10_000, 5000)
def large_commits(broker, size):
    client = Client(broker)
    header = native.Send(name="q", transacted=True).SerializeToString()
    send = struct.pack(">II", native.SEND << 24 | len(header), 100) + header + bytes(100)
    for number in range(10):
        client.socket.sendall(send * size)
        assert client.call(native.Commit, sequence=number + 1) == native.OK
    assert Pump(broker).depth("q") == 10 * size


@load("unacknowledged messages of a consumer that goes away", 49_000, 10_000)
def lost_consumer(broker, size):
    pump, consumer = Pump(broker), Pump(broker)
    pump.call(declare("q"))
    pump.pump(publish("q", bytes(16)), size)
    consumer.call(consume("q"))
    for _ in range(size):
        consumer.take()
    consumer.close()
    wait_until(lambda: pump.depth("q") == size, "the messages to return")


@load("messages that expire together, are dead-lettered and purged", 100_000, 20_000)
def mass_expiry(broker, size):
    pump = Pump(broker)
    pump.calls([declare("dead"), bind("dead", "amq.fanout")])
    pump.call(declare("q", {"x-message-ttl": 1000, "x-dead-letter-exchange": "amq.fanout"}))
    pump.pump(publish("q", bytes(100)), size, window=8000)
    wait_until(lambda: pump.depth("dead") == size, "the dead letters")
    assert pump.call(purge("dead"))[4:] == struct.pack(">I", size)


@load("producers at once, each to a fan-out of 100 queues", 50, 10)
def many_producers(broker, size):
    pumps = [fan_out(broker, 100), *(Pump(broker) for _ in range(size - 1))]
    for _ in range(2):
        for pump in pumps:
            pump.post(publish("", bytes(100), "amq.fanout") * 100, 100)
    for pump in pumps:
        pump.wait_confirmed()
    assert pumps[0].depth("q0") == 200 * size


@load("idle producers that each send once, at the same time, to 5,000 queues", 100, 20)
def sudden_producers(broker, size):
    first, pumps = fan_out(broker, 5000), [Pump(broker) for _ in range(size)]
    for pump in pumps:
        pump.post(publish("", b"x", "amq.fanout"), 1)
    for pump in pumps:
        pump.wait_confirmed()
    assert first.depth("q4999") == size


@load("queues of a fan-out, each drained of 100 messages", 1000, 200)
def drained_fan_out(broker, size):
    pump = fan_out(broker, size)
    pump.pump(publish("", bytes(100), "amq.fanout"), 100)
    pump.send(b"".join(consume(f"q{number}", no_ack=True) for number in range(size)))
    for _ in range(100 * size):
        pump.take()


@load("bindings of an exchange that is deleted", 19_000, 2000)
def deleted_exchange(broker, size):
    pump = Pump(broker)
    exchange = method(40, 10, b"\0\0" + short("x") + short("topic") + b"\2" + bytes(4))
    pump.calls([declare("q"), exchange])
    pump.calls(bind("q", "x", f"a.{number}.#") for number in range(size))
    pump.call(method(40, 20, b"\0\0" + short("x") + b"\0"))
    pump.call(exchange)
    pump.pump(publish("a.0", b"", "x"), 1)
    assert pump.depth("q") == 0


@load("queues that are scraped, listed, exported and imported", 9999, 1000)
def operator(broker, size):
    fan_out(broker, size).pump(publish("", b"x", "amq.fanout"), 1)
    for path in ["/metrics", "/api/v1/status", "/api/v1/destinations", "/api/v1/consumers"]:
        assert web.fetch(broker, "GET", path).status == 200
    document = web.fetch(broker, "GET", "/api/v1/definitions").text
    assert document.count("amq.fanout") >= size
    assert web.fetch(broker, "POST", "/api/v1/definitions", body=document.encode()).status == 200


@load("queues that 30 callers scrape, list and export at once", 5000, 500)
def many_operators(broker, size):
    fan_out(broker, size).pump(publish("", b"x", "amq.fanout"), 1)
    paths = ["/metrics", "/api/v1/destinations", "/api/v1/definitions"] * 10
    with ThreadPoolExecutor(len(paths)) as pool:
        assert set(pool.map(lambda path: web.fetch(broker, "GET", path).status, paths)) == {200}


@load("connections that each get 100 messages of a topic, and hang up together", 1000, 100)
def crowd(broker, size):
    peers = [socket.create_connection((broker.host, 61613), PATIENCE) for _ in range(size)]
    for peer in peers:
        peer.sendall(b"CONNECT\n\n\0SUBSCRIBE\ndestination:/topic/t\nreceipt:r\n\n\0")
    for peer in peers:
        assert b"RECEIPT\n" in (line.lstrip(b"\0") for line in peer.makefile("rb"))
    Pump(broker).pump(publish("t", bytes(1000), "amq.topic"), 100, window=1)
    read_slowly(peers, 100 * 1000)
