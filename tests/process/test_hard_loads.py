"""Loads that keep a broker busy. tests/bench/hard_loads times them; here they must only be served right."""

import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import openwire
import pytest
from hard_loads import (
    LOADS,
    MIB,
    bind_wildcards,
    fan_out,
    jms_properties,
    send_to_topic,
    subscribe_many,
)
from harness import PATIENCE, sanitizer_flags
from pump import Pump, bind, consume, declare, publish, unbind
from raw import Client, native


@pytest.mark.parametrize("name", LOADS)
def test_a_hard_load_changes_no_role_and_stays_within_memory(cluster, name):
    brokers = cluster.start_pair("--memory-limit", "128MiB", nameservers=1).wait_for_pair()
    epoch = cluster.epoch()
    LOADS[name](brokers[0], LOADS[name].small)
    cluster.expect_exactly([], queue="other")
    assert cluster.epoch() == epoch
    assert "lost slave" not in brokers[0].process.log
    assert sanitizer_flags() or max(broker.process.peak_memory() for broker in brokers) <= 256 * MIB


def test_a_light_producer_is_served_between_the_messages_of_a_wide_fan_out(cluster):
    broker = cluster.start_lone()
    heavy, light = fan_out(broker, 5000), Pump(broker)
    light.call(declare("light"))
    heavy.post(publish("", b"x", "amq.fanout") * 500, 500)
    heavy.wait_confirmed(but=499)
    for _ in range(3):
        light.pump(publish("light", b"x"), 1)
    assert light.depth("q0") < 250


def test_a_light_producer_passes_idle_ones_that_send_widely_at_once(cluster):
    broker = cluster.start_lone()
    fan_out(broker, 5000).call(declare("light"))
    pumps = [Pump(broker) for _ in range(100)]
    asker = pumps[50]
    broker.process.freeze()
    for pump in pumps:
        light = publish("light", b"x") + declare("q0", passive=True)
        pump.send(light if pump is asker else publish("", b"x", "amq.fanout"))
    broker.process.thaw()
    answers = [asker.read(), asker.read()]
    [declared] = [answer for answer in answers if answer[:4] == b"\0\x32\0\x0b"]
    assert int.from_bytes(declared[-8:-4], "big") < 20


def test_keys_that_take_too_many_steps_together_are_refused(cluster):
    pump, key = Pump(cluster.start_lone()), "a." * 119
    bind_wildcards(pump, 20_000)
    pump.pump(publish(key + "y", b"", "amq.topic", {"CC": [key + "z"]}), 1)
    assert pump.depth("q") == 1
    pump.post(publish(key + "z", b"", "amq.topic", {"CC": [f"{key}{n}" for n in range(60)]}), 1)
    assert pump.read()[:4] == b"\0\x3c\0\x78", "a nack"
    assert pump.depth("q") == 1


def test_the_largest_messages_from_several_producers_stay_within_memory(cluster):
    brokers = cluster.start_pair("--memory-limit", "128MiB", nameservers=1).wait_for_pair()
    pumps, publication = [Pump(brokers[0]) for _ in range(4)], publish("q", os.urandom(33 * MIB))
    pumps[0].call(declare("q"))
    with ThreadPoolExecutor(len(pumps)) as pool:
        list(pool.map(lambda pump: pump.pump(publication, 2, window=1), pumps))
    assert pumps[0].depth("q") == 8
    assert sanitizer_flags() or max(broker.process.peak_memory() for broker in brokers) <= 256 * MIB


def test_busy_producers_take_turns(cluster):
    broker = cluster.start_lone()
    pumps = [fan_out(broker, 2000), Pump(broker), Pump(broker)]
    for number, pump in enumerate(pumps):
        pump.post(publish("", b"%d" % number, "amq.fanout") * 100, 100)
    reader = Pump(broker)
    reader.call(consume("q0"))
    order = [reader.take()[1] for _ in range(300)]
    assert min(order[:200].count(b"%d" % number) for number in range(3)) > 30


@pytest.mark.parametrize("names", [3, 30])
def test_a_headers_exchange_finds_just_the_bindings_that_match(cluster, names):
    dice, pump = random.Random(names), Pump(cluster.start_lone())

    def headers(most):
        return {
            f"h{dice.randrange(names)}": dice.choice([1, 2, "1", ""]) for _ in range(dice.randrange(most))
        }

    bindings = {f"q{number}": (dice.choice([all, any]), headers(4)) for number in range(200)}
    for queue, (how, wanted) in bindings.items():
        pump.calls([declare(queue), bind(queue, "amq.headers", "", wanted | {"x-match": how.__name__})])
    for queue in list(bindings)[::3]:
        how, wanted = bindings[queue]
        pump.call(unbind(queue, "amq.headers", wanted | {"x-match": how.__name__}))
        bindings[queue] = (any, {})
    messages = [headers(names + 3) for _ in range(200)]
    pump.pump(lambda number: publish("", b"", "amq.headers", messages[number]), len(messages))
    for queue, (how, wanted) in bindings.items():
        matching = sum(how(each.get(name) == value for name, value in wanted.items()) for each in messages)
        assert pump.depth(queue) == matching, (how, wanted)


def test_a_send_that_gives_way_to_others_is_stored_once_in_each_protocol(cluster):
    broker, text = cluster.start_lone("--memory-limit", "16MiB"), "a" * 50_000
    fields = {"kind": native.TOPIC, "name": "t", "prefetch": 100}
    (subscriber,) = subscribe_many(broker, 400, lambda n: fields | {"selector": f"p LIKE '%a_{n}-%'"})

    def send_native(client, mark, sequence, **fields):
        send_to_topic(client, sequence, [{"name": "p", "text": f"{text}-{mark}-"}], **fields)

    client = Client(broker)
    send_native(client, 390, 1)
    send_native(client, 391, 2)
    send_native(client, 392, 0, transacted=True)
    client.wait_confirmed(2)
    assert client.call(native.Commit, sequence=3) == native.OK
    Pump(broker).pump(lambda n: publish("t", b"", "amq.topic", {"p": f"{text}-{393 + n}-"}), 2)
    stomp = socket.create_connection((broker.host, 61613), PATIENCE)
    stomp.sendall(f"CONNECT\n\n\0SEND\ndestination:/topic/t\np:{text}-395-\nreceipt:r\n\n\0".encode())
    assert b"RECEIPT\n" in (line.lstrip(b"\0") for line in stomp.makefile("rb"))
    jms = openwire.Client(broker)
    message = jms.message(b"", to="t", properties=jms_properties({"p": f"{text}-396-".encode()}))
    jms.succeed(24, message.replace(openwire.queue("t"), openwire.nested(101, openwire.string("t")), 1))
    send_native(client, 397, 4)
    assert [header.subscription - 1 for header, _ in subscriber.take(8)] == list(range(390, 398))


def test_bodies_of_many_frames_arrive_whole(cluster):
    broker = cluster.start_lone()
    producer, consumer = Pump(broker), Pump(broker, frame_max=4096)
    consumer.calls([declare("q"), consume("q")])
    for size in [4088, 2 * 4088, 3 * 4088 - 1, 3 * 4088, 3 * 4088 + 1, 5 * MIB]:
        body = os.urandom(size)
        producer.pump(publish("q", body), 1)
        assert consumer.take()[1] == body
