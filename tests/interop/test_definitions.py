"""Exporting and importing definitions."""

import json

import pytest
from rabbit import Rabbit
from web import api

ARGUMENTS = {
    "x-message-ttl": 60000,
    "x-max-length": 5,
    "x-overflow": "reject-publish",
    "x-queue-type": "quorum",
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": "dead",
    "x-single-active-consumer": True,
}
CONDITIONS = {"x-match": "any", "colour": "rot", "size": 7, "rush": True, "seal": b"\xff", "present": None}


def declare(broker):
    """Returns the export, made while its exclusive queue exists."""
    with Rabbit(broker.host, virtual_host="shop") as rabbit:
        rabbit.queue("orders", ARGUMENTS, durable=True)
        rabbit.queue("mine", exclusive=True)
        rabbit.channel.exchange_declare("sorter", "headers", arguments={"alternate-exchange": "amq.fanout"})
        rabbit.channel.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "topic"})
        rabbit.channel.exchange_bind("sorter", "amq.topic", "a.#")
        rabbit.channel.queue_bind("orders", "amq.direct", b"\xfe")
        for queue in ("orders", "mine"):
            rabbit.channel.queue_bind(queue, "sorter", arguments=CONDITIONS)
        return api(broker, "GET", "definitions")


def test_an_export_makes_another_broker_the_same(cluster):
    first = cluster.start_lone("--amqp-virtual-hosts", "shop")
    cluster.send([b"no definition"], queue="plain")
    cluster.run(
        "receive",
        "topic:t.>",
        "--durable",
        "audit",
        "--client-id",
        "c",
        "--selector",
        "a = 1",
        "--count",
        "0",
    ).succeed()
    cluster.run("create", "topic:t.a").succeed()
    exported = declare(first)
    assert [queue["name"] for queue in exported["queues"]] == ["plain", "orders"]
    assert exported["queues"][1]["arguments"] == ARGUMENTS
    text = cluster.run("export").succeed().output
    assert json.loads(text) == exported

    first.stop()
    first.wipe()
    first.start()
    cluster.wait_for_master()
    for _ in range(2):
        assert (
            b"bindings: 3"
            in cluster.run("import", "-", data=b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")).succeed().lines
        )
        assert api(first, "GET", "definitions") == exported
    with Rabbit(first.host, virtual_host="shop") as rabbit:
        rabbit.publish("a.b", "y", "amq.topic", headers={"size": 7})
        rabbit.publish("a.b", "n", "amq.topic", headers={"size": 8})
        assert rabbit.drain("orders") == "y"
    assert declare(first) == exported


def test_rabbitmqs_export_is_read_as_far_as_it_applies(cluster):
    lone = cluster.start_lone()
    document = {
        "rabbit_version": "3.10.8",
        "users": [{"name": "guest", "password_hash": "abc", "tags": ["administrator"]}],
        "policies": [],
        "permissions": [{"user": "guest"}],
        "queues": [
            {
                "name": "q",
                "vhost": "/",
                "durable": True,
                "auto_delete": False,
                "type": "classic",
                "arguments": {},
            }
        ],
        "bindings": [
            {
                "source": "amq.direct",
                "vhost": "/",
                "destination": "q",
                "destination_type": "queue",
                "routing_key": "k",
                "arguments": {},
            }
        ],
    }
    assert api(lone, "POST", "definitions", body=document)["skipped"] == ["users", "permissions"]
    with Rabbit(lone.host) as rabbit:
        rabbit.publish("k", "a", "amq.direct")
        assert rabbit.drain("q") == "a"


@pytest.mark.parametrize(
    ("more", "status", "words"),
    [
        ({"tandemq_definitions": 2}, 400, "version 1"),
        ({"queus": []}, 400, "'queus' is unknown"),
        ({"exchanges": {}}, 400, "must be a list"),
        ({"exchanges": ["x"]}, 400, "JSON object"),
        ({"exchanges": [{"name": "x"}]}, 400, "'type' is required"),
        ({"exchanges": [{"name": "x", "type": "round"}]}, 400, "unknown exchange type"),
        ({"exchanges": [{"name": "amq.topic", "type": "direct"}]}, 409, "differs in 'type'"),
        ({"queues": [{"name": "a\nb"}]}, 400, "printable"),
        ({"queues": [{"name": "r", "arguments": {"x-max-length": "5"}}]}, 400, "x-max-length"),
        ({"queues": [{"name": "r", "arguments": {"x-expires": [1]}}]}, 400, "nested"),
        ({"queues": [{"name": "q", "arguments": {"x-max-length": 5}}]}, 409, "item 1 of queues (q)"),
        ({"queues": [{"name": "r", "arguments": {"x-max-lenght": 5}}]}, 400, "'x-max-lenght' is unknown"),
        ({"queues": [{"name": "r", "vhost": "other"}]}, 400, "--amqp-virtual-hosts"),
        ({"queues": [{"name": "r"}, {"name": "r", "durable": False}]}, 400, "listed twice"),
        ({"bindings": [{"source": "absent", "destination": "new"}]}, 404, "no exchange 'absent'"),
        ({"bindings": [{"source": "amq.topic", "destination": "absent"}]}, 404, "no queue 'absent'"),
        ({"topics": [{"name": "a.*"}]}, 400, "wildcard"),
        ({"bindings": [{"source": "", "destination": "q"}]}, 400, "printable"),
        ({"subscriptions": [{"name": "audit", "topic": "other"}]}, 409, "another topic"),
        ({"users": [{"name": "u"}]}, 409, "--admin-password-file"),
    ],
)
def test_a_bad_document_imports_nothing(cluster, more, status, words):
    lone = cluster.start_lone()
    cluster.run("receive", "topic:t", "--durable", "audit", "--count", "0").succeed()
    cluster.send([b"kept"])
    before = api(lone, "GET", "definitions")
    document = {"tandemq_definitions": 1, "queues": [{"name": "new"}]} | more
    assert words in api(lone, "POST", "definitions", status, body=document)["error"]
    assert api(lone, "GET", "definitions") == before


def test_an_import_that_stops_says_where(cluster):
    lone = cluster.start_lone()
    document = {
        "tandemq_definitions": 1,
        "queues": [{"name": "q"}],
        "subscriptions": [{"name": "s", "topic": "t", "selector": "a = = 1"}],
    }
    error = api(lone, "POST", "definitions", 400, body=document)["error"]
    assert error.startswith("the import has stopped part-way: item 1 of subscriptions (s): ")
    assert "32 MiB" in api(lone, "POST", "definitions", 413, body=b" " * (33 << 20))["error"]
    assert "not JSON" in api(lone, "POST", "definitions", 400, body=b"[" * 100000)["error"]
