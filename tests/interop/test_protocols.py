"""One message, any protocol."""

import itertools
import time
from pathlib import Path

import pytest
from jms import jvm
from rabbit import Rabbit
from stomper import Stomper

COURIER = jvm.Program("courier", (Path(__file__).with_name("Courier.java"),), jvm.CLIENT_JARS)
PROTOCOLS = ["native", "jms", "amqp", "stomp"]
HOUR_MS = 3_600_000
SAMPLE = ("héllo", "order", "c1", "replies", "red", 7)


def now_ms():
    return int(time.time() * 1000)


def send_native(cluster, queue):
    fields = ["JMSType=order", "JMSCorrelationID=c1", "JMSReplyTo=queue:replies", "colour=red"]
    flags = itertools.chain.from_iterable(("--property", field) for field in fields)
    cluster.send(["héllo".encode()], "--priority", 7, "--ttl", "60min", *flags, queue=queue)


def send_amqp(rabbit, queue):
    rabbit.publish(
        rabbit.queue(queue), ["héllo"], content_type="text/plain", type="order", correlation_id="c1",
        reply_to="replies", headers={"colour": "red"}, priority=7, expiration=str(HOUR_MS), delivery_mode=2,
    )  # fmt: skip


def send_stomp(stomper, queue):
    headers = {"correlation-id": "c1", "reply-to": "/queue/replies", "expires": now_ms() + HOUR_MS}
    stomper.send(f"/queue/{queue}", ["héllo"], type="order", colour="red", priority=7, **headers)


# Each gives the sample's fields, and when it expires.


def receive_native(cluster, queue):
    (got,) = cluster.receive_json(1, queue=queue)
    fields = [
        got["properties"][key].removeprefix("queue:")
        for key in ("JMSType", "JMSCorrelationID", "JMSReplyTo", "colour")
    ]
    assert got["body_type"] == "text"
    return (got["body"], *fields, got["priority"]), got["expires_ms"]


def receive_amqp(rabbit, queue):
    _, got, body = rabbit.get(queue)
    assert (got.content_type, got.delivery_mode) == ("text/plain", 2)
    fields = (got.type, got.correlation_id, got.reply_to, got.headers["colour"], got.priority)
    return (body.decode(), *fields), now_ms() + int(got.expiration)


def receive_stomp(stomper, queue):
    stomper.subscribe(f"/queue/{queue}", id=queue)
    got = stomper.next()
    fields = [
        got.headers[key].removeprefix("/queue/") for key in ("type", "correlation-id", "reply-to", "colour")
    ]
    assert "content-length" not in got.headers
    return (got.body.decode(), *fields, int(got.headers["priority"])), int(got.headers["expires"])


def run_jms(cluster, host, to, sources):
    courier = cluster.launch(
        COURIER.command("Courier", f"tcp://{host}:61616", *to, "--", *sources), "courier"
    )
    for line in courier.succeed().lines:
        *fields, priority, expires_ms = line.decode().split("\t")
        yield (*fields, int(priority)), int(expires_ms)


def test_each_protocol_gets_what_each_sends(cluster):
    host = cluster.start_lone().host
    started_ms = now_ms()
    stomper = Stomper(host)
    with Rabbit(host) as rabbit:
        others = {
            "native": (send_native, receive_native, cluster),
            "amqp": (send_amqp, receive_amqp, rabbit),
            "stomp": (send_stomp, receive_stomp, stomper),
        }
        for (sender, (send, _, client)), receiver in itertools.product(others.items(), PROTOCOLS):
            send(client, f"{sender}.{receiver}")
        for_jms = [f"{sender}.jms" for sender in PROTOCOLS]
        got = dict(
            zip(for_jms, run_jms(cluster, host, [f"jms.{each}" for each in PROTOCOLS], for_jms), strict=True)
        )
        for sender, (receiver, (_, receive, client)) in itertools.product(PROTOCOLS, others.items()):
            got[f"{sender}.{receiver}"] = receive(client, f"{sender}.{receiver}")
    stomper.close()
    assert len(got) == 16
    for way, (fields, expires_ms) in got.items():
        assert fields == SAMPLE, way
        assert started_ms <= expires_ms - HOUR_MS <= now_ms(), way


@pytest.mark.only_tandemq
def test_amq_topic_and_the_topics_are_one(rabbit, stomper, name):
    client = stomper()
    client.subscribe(f"/topic/{name}.>", selector="n = 1")
    rabbit.channel.queue_bind(rabbit.queue(name), "amq.topic", f"{name}.#")
    rabbit.publish(f"{name}.a", "a", "amq.topic", headers={"n": 1})
    client.send(f"/topic/{name}.b", "b", n="1")
    assert [frame.headers["destination"] for frame in client.take(2)] == [
        f"/topic/{name}.{each}" for each in "ab"
    ]
    ways = [(method.exchange, method.routing_key) for method, _, _ in (rabbit.get(name), rabbit.get(name))]
    assert ways == [("amq.topic", f"{name}.{each}") for each in "ab"]


@pytest.mark.only_tandemq
def test_a_request_is_answered_across_protocols(rabbit, stomper, name):
    client = stomper()
    client.subscribe("/temp-queue/replies")
    client.send(f"/queue/{name}", "q", **{"reply-to": "/temp-queue/replies"})
    rabbit.publish(rabbit.get(name)[1].reply_to, "a")
    assert client.letters(1) == "a"

    replies = rabbit.consume("amq.rabbitmq.reply-to", auto_ack=True)
    client.subscribe(f"/queue/{name}", id="requests")
    rabbit.publish(name, "q", reply_to="amq.rabbitmq.reply-to")
    client.send(client.next().headers["reply-to"], "b")
    assert rabbit.wait(lambda: replies, "the reply")[0][2] == b"b"
