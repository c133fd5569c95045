"""An import of RabbitMQ's export carries all that decides where messages go, or nothing."""

import json

import pytest
from rabbit import Rabbit
from web import api

QUEUE = {"name": "q", "vhost": "/", "durable": True, "auto_delete": False, "arguments": {}}
ONE_VHOST = {
    "rabbit_version": "3.13.7",
    "queues": [{"name": "q", "durable": True}],
    "exchanges": [{"name": "events", "type": "fanout"}],
    "bindings": [{"source": "events", "destination": "q", "destination_type": "queue", "routing_key": ""}],
}


def policy(definition):
    return {"name": "p", "vhost": "/", "pattern": ".*", "definition": definition}


def parameter(component, value):
    return {"name": "n", "vhost": "/", "component": component, "value": value}


def run_import(cluster, document, *flags):
    return cluster.run("import", "-", *flags, data=json.dumps(document).encode())


def test_each_setting_that_cannot_be_carried_is_named_and_nothing_is_imported(cluster):
    lone = cluster.start_lone()
    document = {
        "rabbit_version": "4.2.5",
        "metadata": {"default_queue_type": "stream"},
        "original_vhost_name": "top",
        "novelties": [{"name": "n"}],
        "vhosts": [{"name": "/", "metadata": {"default_queue_type": "quorum"}}],
        "policies": [policy({"dead-letter-exchange": "x", "ha-mode": "all", "alternate-exchange": "y"})],
        "parameters": [
            parameter("operator_policy", {"definition": {"message-ttl": 5}}),
            parameter("shovel", {"src-uri": "amqp://user:hush@localhost"}),
            parameter("federation-upstream", {}),
        ],
        "queues": [
            QUEUE,
            QUEUE | {"name": "s", "arguments": {"x-queue-type": "stream", "x-max-age": "1D"}},
            QUEUE | {"name": "t", "type": "stream"},
            QUEUE | {"name": "u", "arguments": {"x-dead-letter-strategy": "at-least-once"}},
        ],
        "exchanges": [{"name": "h", "vhost": "/", "type": "x-random", "arguments": {"hash-header": "k"}}],
    }
    expected = [
        "virtual host 'top': default_queue_type = stream",
        "section 'novelties': it is unknown, or no list",
        "virtual host '/': default_queue_type = quorum",
        "policy 'p' in '/': dead-letter-exchange",
        "policy 'p' in '/': alternate-exchange",
        "operator policy 'n' in '/': message-ttl",
        "parameter 'n' in '/': shovel",
        "parameter 'n' in '/': federation-upstream",
        "queue 's' in '/': x-queue-type = stream",
        "queue 's' in '/': x-max-age",
        "queue 't' in '/': x-queue-type = stream",
        "queue 'u' in '/': x-dead-letter-strategy",
        "exchange 'h' in '/': type = x-random",
        "exchange 'h' in '/': hash-header",
    ]
    before = api(lone, "GET", "definitions")
    assert api(lone, "POST", "definitions", 400, body=document)["unsupported"] == expected
    command = run_import(cluster, document)
    *named, last = command.log.splitlines()
    assert command.code == 1
    assert [line.partition("cannot import ")[2] for line in named] == expected
    assert f"nothing is imported: it cannot carry {len(expected)} of" in last
    assert api(lone, "GET", "definitions") == before


def test_settings_that_move_no_message_are_passed_over(cluster):
    lone = cluster.start_lone()
    document = {
        "rabbit_version": "4.2.5",
        "vhosts": [{"name": "/", "metadata": {"default_queue_type": "classic"}}],
        "policies": [policy({"ha-mode": "all", "queue-version": 2})],
        "parameters": [parameter("vhost-limits", {"max-connections": 5})],
        "queues": [QUEUE | {"type": "quorum", "arguments": {"x-quorum-initial-group-size": 3}}],
    }
    assert api(lone, "POST", "definitions", body=document)["skipped"] == ["vhosts", "policies", "parameters"]
    assert api(lone, "GET", "definitions")["queues"][0]["arguments"] == {"x-queue-type": "quorum"}


@pytest.mark.parametrize(
    ("more", "flags"),
    [
        ({}, ["--vhost", "shop"]),
        ({"original_vhost_name": "shop"}, []),
        ({"original_vhost_name": "old"}, ["--vhost", "shop"]),
    ],
)
def test_an_export_of_one_virtual_host_lands_in_that(cluster, more, flags):
    lone = cluster.start_lone("--amqp-virtual-hosts", "shop")
    run_import(cluster, ONE_VHOST | more, *flags).succeed()
    assert [queue["vhost"] for queue in api(lone, "GET", "definitions")["queues"]] == ["shop"]
    with Rabbit(lone.host, virtual_host="shop") as rabbit:
        rabbit.publish("", "a", "events")
        assert rabbit.drain("q") == "a"


@pytest.mark.parametrize(
    ("more", "flags", "words"),
    [
        ({}, [], "does not say which virtual host"),
        ({"original_vhost_name": "absent"}, [], "vhost absent not found"),
        ({}, ["--vhost", "absent"], "vhost absent not found"),
        ({"queues": [QUEUE]}, ["--vhost", "shop"], "it is of the virtual host '/'"),
    ],
)
def test_a_virtual_host_that_is_in_doubt_imports_nothing(cluster, more, flags, words):
    lone = cluster.start_lone("--amqp-virtual-hosts", "shop")
    assert words in run_import(cluster, ONE_VHOST | more, *flags).complaint()
    assert api(lone, "GET", "definitions")["queues"] == []
