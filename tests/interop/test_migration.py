"""What bridges carry. With TANDEMQ_REFERENCE=1 the drains empty a real ActiveMQ and a real RabbitMQ."""

import datetime
import decimal
from pathlib import Path

import harness
import pytest
from bridged import section, start_site, wait_for_bridge
from harness import numbered, wait_until
from jms import jvm
from rabbit import Rabbit

CARGO = jvm.Program("cargo", (Path(__file__).with_name("Cargo.java"),), jvm.CLIENT_JARS)
BACKLOG = 3000
PROPERTIES = {
    "content_type": "application/json", "content_encoding": "utf-8", "delivery_mode": 2, "priority": 200,
    "correlation_id": "c1", "reply_to": "replies", "expiration": "3600000", "message_id": "m1",
    "timestamp": 1700000000, "type": "order", "user_id": "guest", "app_id": "shop",
    "headers": {
        "text": "röd", "number": 2**40, "flag": True, "data": b"\x00\xff", "nothing": None,
        "price": decimal.Decimal("1.25"), "when": datetime.datetime(2030, 1, 2),
        "list": [1, "a"], "table": {"a": 1},
    },
}  # fmt: skip


@pytest.fixture
def home(tmp_path):
    """The cluster that the messages move to."""
    with harness.Cluster(tmp_path) as home:
        yield home


def cargo(cluster, host, action, queue, *kinds):
    command = CARGO.command("Cargo", f"tcp://{host}:61616", action, queue, *kinds)
    return [line.decode().split("\t") for line in cluster.launch(command, "cargo").succeed().lines]


def expect_properties(host, queue, body):
    with Rabbit(host) as client:
        _, properties, got = client.get(queue)
    assert {name: getattr(properties, name) for name in PROPERTIES} == PROPERTIES
    assert got == body


@pytest.mark.only_tandemq
def test_stock_clients_get_from_one_group_what_was_sent_to_another(home):
    far = start_site(home, "far")
    near = start_site(home, "near", section(to_brokers=far.host, queues=">"))
    kinds = ["text", "bytes", "map", "object"]
    sent = cargo(home, near.host, "send", "jms", *kinds)
    assert cargo(home, far.host, "read", "jms", *kinds) == sent
    assert sent[0][-1] == "String,Short,Float,Boolean"
    with Rabbit(near.host) as client:
        client.publish(client.queue("amqp"), [b"{}"], **PROPERTIES)
    wait_for_bridge(near, moved=5)
    expect_properties(far.host, "amqp", b"{}")


def test_a_backlog_moves_out_of_activemq(home, stomp_host, stomper, name, differs):
    sent = cargo(home, stomp_host, "send", f"{name}.jms", "text", "bytes")
    source = stomper()
    for line in numbered(BACKLOG):
        source.connection.send(f"/queue/{name}.many", line, persistent="true")
    source.send(f"/queue/{name}.many", ["last"])
    broker = start_site(home, "new", section(from_activemq=stomp_host, queues=f"{name}.>"))
    wait_for_bridge(broker, state="running", moved=BACKLOG + 3)
    home.expect_exactly([*numbered(BACKLOG), b"last"], queue=f"{name}.many")
    got = cargo(home, broker.host, "read", f"{name}.jms", "text", "bytes")
    group = differs(tandemq="g1", reference="null")  # ActiveMQ's STOMP leaves a JMS sender's group out
    assert got == [[*fields[:9], group, *fields[10:-1], "String,String,String,String"] for fields in sent]
    broker.stop()
    source.send(f"/queue/{name}.many", ["new"])
    source.subscribe(f"/queue/{name}.many")
    assert source.next().body == b"new"


def test_a_message_without_a_body_stays_in_activemq(home, stomp_host, name, differs):
    if differs(tandemq=True, reference=False):
        pytest.skip("TandemQ's STOMP gives these a body")
    sent = cargo(home, stomp_host, "send", name, "map", "object", "text")
    broker = start_site(home, "new", section(from_activemq=stomp_host, queues=name))
    assert "without a body" in wait_for_bridge(broker, state="impaired", moved=1, refused=2)["detail"]
    broker.stop()
    broker.start().process.wait_for_log("stopped: a message there cannot be stored")
    assert cargo(home, stomp_host, "read", name, "map", "object") == sent[:2]


def test_an_oversized_message_stops_only_its_own_queue_of_activemq(home, stomp_host, stomper, name):
    source = stomper()
    source.send(f"/queue/{name}", ["before", "x" * 8000])
    source.send(f"/queue/{name}.other", ["other"])
    text = section(from_activemq=stomp_host, queues=f"{name}, {name}.other")
    broker = start_site(home, "new", text, "--max-message-size", "4KiB")
    wait_until(
        lambda: "stopped" in wait_for_bridge(broker, moved=2, refused=1)["detail"], "the drain to stop"
    )
    source.send(f"/queue/{name}.other", ["more"])
    assert home.receive(2, queue=f"{name}.other") == [b"other", b"more"]
    broker.stop()
    broker.command[-1] = "16KiB"
    broker.start()
    assert home.receive(2, queue=name) == [b"before", b"x" * 8000]


def test_a_backlog_moves_out_of_rabbitmq(home, amqp_host, rabbit, name):
    large = bytes(range(256)) * 2000
    rabbit.publish(rabbit.queue(f"{name}.rich"), [large], **PROPERTIES)
    rabbit.publish(rabbit.queue(name), [*numbered(BACKLOG), b"x" * 700_000, b""])
    text = section(from_rabbitmq=amqp_host, queues=f"{name}, {name}.rich")
    broker = start_site(home, "new", text, "--max-message-size", "600KiB")
    bridge = wait_for_bridge(broker, state="impaired", moved=BACKLOG + 2, refused=1)
    assert "over --max-message-size" in bridge["detail"]
    home.expect_exactly([*numbered(BACKLOG), b""], queue=name)
    expect_properties(broker.host, f"{name}.rich", large)
    broker.stop()
    wait_until(lambda: rabbit.count(name) == 1, "only the message that is too large to be left")
    assert rabbit.count(f"{name}.rich") == 0


def test_a_drain_acknowledges_only_what_is_committed(home, amqp_host, rabbit, name):
    home.start_nameservers(1)
    path = home.folder / "drain.conf"
    path.write_text(section(from_rabbitmq=amqp_host, queues=name))
    rabbit.queue(name)
    for broker in "ab":
        home.add_broker(broker, "--config", path, "--min-copies", 2).start()
    master, slave = home.wait_for_pair()
    wait_for_bridge(master, state="running")
    assert wait_for_bridge(slave)["state"] == "standby"
    slave.freeze()
    rabbit.publish(name, numbered(5))
    wait_until(lambda: (b := wait_for_bridge(master))["moved"] == 5 or b["state"] == "standby", "the drain")
    master.kill()
    wait_until(lambda: rabbit.count(name) == 5, "all to be back")
    slave.thaw()
    master.start()
    got = set()
    receiver = home.spawn("receive", f"queue:{name}")
    wait_until(lambda: got.update(receiver.lines) or got == set(numbered(5)), "each at least once")


def test_a_source_that_is_missing_shows_and_is_drained_once_it_is_there(home, amqp_host, rabbit, name):
    text = section(from_rabbitmq=amqp_host, queues=name)
    text += section("gone", from_activemq=next(home.hosts), queues="q")
    broker = start_site(home, "new", text)
    assert "NOT_FOUND" in wait_for_bridge(broker, state="down")["detail"]
    assert "Connection refused" in wait_for_bridge(broker, "gone", state="down")["detail"]
    rabbit.publish(rabbit.queue(name), [b"late"])
    assert home.receive(1, queue=name) == [b"late"]
    rabbit.channel.queue_delete(name)
    wait_for_bridge(broker, state="down")


def test_a_message_that_is_set_aside_and_replayed_keeps_its_exchange_and_key(home):
    far = start_site(home, "far", "", "--max-message-size", "1KiB")
    near = start_site(home, "near", section(to_brokers=far.host, queues="wait"))
    with Rabbit(near.host) as here:
        here.channel.queue_bind(here.queue("wait", durable=True), "amq.fanout")
        here.publish("resize", [b"x" * 2000], "amq.fanout", delivery_mode=2)
        wait_for_bridge(near, refused=1)
        method, _, _ = here.get("TandemQ.Refused.out", auto_ack=False)
        assert (method.exchange, method.routing_key) == ("amq.fanout", "resize")
    far.stop()
    far.command[-1] = "4KiB"
    far.start().process.wait_for_log("serving as master")
    home.run("replay", "queue:TandemQ.Refused.out", target=near.target).succeed()
    wait_for_bridge(near, moved=1)
    with Rabbit(far.host) as there:
        method, _, _ = there.get("wait")
    assert (method.exchange, method.routing_key) == ("amq.fanout", "resize")


def test_a_message_keeps_its_exchange_and_keys_across_a_bridge(home):
    far = start_site(home, "far")
    near = start_site(home, "near", section(to_brokers=far.host, queues="wait"))
    with Rabbit(near.host) as here, Rabbit(far.host) as there:
        there.queue("wait", {"x-dead-letter-exchange": "amq.direct"})
        for key in ("resize", "copy"):
            there.channel.queue_bind(there.queue(key), "amq.direct", key)
        here.channel.queue_bind(here.queue("wait"), "amq.fanout")
        here.publish("resize", "a", "amq.fanout", headers={"BCC": ["copy"]})
        method, _, _ = there.get("wait", auto_ack=False)
        assert (method.exchange, method.routing_key) == ("amq.fanout", "resize")
        there.channel.basic_reject(method.delivery_tag, requeue=False)
        assert [there.get(queue)[2] for queue in ("resize", "copy")] == [b"a", b"a"]
