"""Exchanges, bindings and declarations."""

import pika
import pytest
from rabbit import Rabbit


def bound(rabbit, name, kind, key="", arguments=None):
    rabbit.channel.exchange_declare(name, kind)
    rabbit.channel.queue_bind(rabbit.queue(name), name, key, arguments)


@pytest.mark.parametrize(
    ("kind", "pattern", "hits", "misses"),
    [
        ("direct", "a.*", ["a.*"], ["a.b", ""]),
        ("fanout", "ignored", ["", "x"], []),
        ("topic", "a.*", ["a.b", "a."], ["a", "a.b.c"]),
        ("topic", "a.#.z", ["a.z", "a.b.c.z", "a.z.z"], ["a", "a.z.b"]),
        ("topic", "#", ["", "a.b"], []),
        ("topic", "*", ["a", ">"], ["", "a.b"]),
        ("topic", "a.>", ["a.>"], ["a.b"]),
        ("topic", "#.a.#.a.#.a.#.b", ["a.a.a.b"], [".".join("a" * 25)]),
    ],
)
def test_an_exchange_routes_by_its_type(rabbit, name, kind, pattern, hits, misses):
    bound(rabbit, name, kind, pattern)
    for key in misses + hits:
        rabbit.publish(key, "x", name)
    assert [rabbit.get(name)[0].routing_key for _ in hits] == hits
    assert rabbit.count(name) == 0


@pytest.mark.parametrize(("match", "expected"), [("all", "a"), ("any", "abc")])
def test_a_headers_exchange_matches_all_or_any_and_skips_x_keys(rabbit, name, match, expected):
    bound(rabbit, name, "headers", arguments={"x-match": match, "n": 1, "s": "v", "x-other": 5})
    for letter, headers in zip(
        "abcd", [{"n": 1, "s": "v"}, {"n": 1}, {"n": 2, "s": "v"}, {"n": "1"}], strict=True
    ):
        rabbit.publish("", letter, name, headers=headers)
    assert rabbit.drain(name) == expected


def test_a_queue_gets_one_copy_through_a_circle_of_exchanges(rabbit, name):
    bound(rabbit, name, "fanout")
    rabbit.channel.exchange_declare(name + "2", "fanout")
    rabbit.channel.exchange_bind(name + "2", name)
    rabbit.channel.exchange_bind(name, name + "2")
    rabbit.channel.queue_bind(name, name + "2")
    rabbit.publish("", "a", name)
    rabbit.channel.queue_unbind(name, name, "")
    rabbit.publish("", "b", name)
    rabbit.channel.exchange_unbind(name + "2", name, "")
    rabbit.publish("", "c", name)
    assert rabbit.drain(name) == "ab"


def test_an_alternate_exchange_counts_as_a_route_and_else_a_mandatory_message_returns(rabbit, name):
    rabbit.channel.exchange_declare(name + "x", arguments={"alternate-exchange": name})
    with pytest.raises(pika.exceptions.UnroutableError) as caught:
        rabbit.channel.basic_publish(name + "x", "k", "lost", mandatory=True)
    returned = caught.value.messages[0]
    assert (returned.method.reply_code, returned.method.reply_text, returned.body) == (
        312,
        "NO_ROUTE",
        b"lost",
    )
    bound(rabbit, name, "fanout")
    rabbit.channel.basic_publish(name + "x", "k", "a", mandatory=True)
    assert rabbit.drain(name) == "a"


def test_the_default_exchange_is_no_alternate(rabbit, name):
    rabbit.channel.exchange_declare(name, arguments={"alternate-exchange": ""})
    with pytest.raises(pika.exceptions.UnroutableError):
        rabbit.channel.basic_publish(name, rabbit.queue(name), "lost", mandatory=True)


def test_cc_and_bcc_add_keys_and_bcc_is_hidden(rabbit, name):
    queues = [rabbit.queue(name + each) for each in "abc"]
    rabbit.publish(queues[0], "x", headers={"CC": [queues[1], queues[0]], "BCC": [queues[2]]})
    for queue in queues:
        method, properties, _ = rabbit.get(queue)
        assert (method.routing_key, method.message_count, list(properties.headers)) == (queues[0], 0, ["CC"])


def test_a_queues_name_is_literal(rabbit, name):
    for queue in (name + ".*", name + ".a", f"{name},{name}", name + "@é.>"):
        rabbit.publish(rabbit.queue(queue), "x")
        assert rabbit.drain(queue) == "x"


def test_a_declaration_must_repeat_what_is_known_of_the_first(rabbit, name):
    rabbit.queue(name, {"x-max-length": 5, "unknown": 1}, durable=True)
    rabbit.queue(name, {"x-max-length": 5, "unknown": 2}, durable=True)
    with rabbit.refusal(406, "inequivalent arg 'durable'"):
        rabbit.queue(name, {"x-max-length": 5})
    with rabbit.refusal(406, "inequivalent arg 'x-max-length'"):
        rabbit.queue(name, durable=True)
    rabbit.channel.exchange_declare(name, "topic")
    with rabbit.refusal(406, "inequivalent arg 'type'"):
        rabbit.channel.exchange_declare(name, "direct")


@pytest.mark.parametrize(
    ("code", "method", "words", "options"),
    [
        (403, "queue_declare", ["amq.mine"], {}),
        (403, "exchange_declare", ["amq.mine"], {}),
        (403, "exchange_declare", [""], {}),
        (403, "exchange_delete", ["amq.direct"], {}),
        (404, "queue_declare", ["absent"], {"passive": True}),
        (404, "exchange_declare", ["absent"], {"passive": True}),
        (404, "queue_bind", ["absent", "amq.direct"], {}),
        (404, "basic_get", ["absent"], {}),
        (404, "basic_publish", ["absent", "", ""], {}),
        (406, "queue_declare", ["bad"], {"arguments": {"x-message-ttl": "5"}}),
        (406, "queue_declare", ["bad"], {"arguments": {"x-expires": 0}}),
        (406, "queue_declare", ["bad"], {"arguments": {"x-overflow": "no"}}),
        (406, "queue_declare", ["bad"], {"arguments": {"x-dead-letter-routing-key": "k"}}),
        (406, "queue_declare", ["bad"], {"arguments": {"x-queue-type": "quorum"}}),
        (406, "basic_publish", ["", "", "", pika.BasicProperties(expiration="soon")], {}),
        (406, "basic_publish", ["", "", "", pika.BasicProperties(user_id="other")], {}),
        (406, "exchange_declare", ["bad", "unknown"], {}),
        (406, "tx_commit", [], {}),
        (406, "tx_select", [], {}),
    ],
)
def test_a_mistake_closes_only_its_channel_with_rabbitmqs_code(rabbit, code, method, words, options):
    with rabbit.refusal(code):
        getattr(rabbit.channel, method)(*words, **options)


@pytest.mark.parametrize(
    ("code", "method", "options"),
    [
        (540, "basic_qos", {"prefetch_size": 1}),
        (540, "basic_recover", {"requeue": False}),
    ],
)
def test_a_graver_one_closes_the_connection(rabbit, code, method, options):
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker) as caught:
        getattr(rabbit.channel, method)(**options)
    assert caught.value.reply_code == code


def test_an_internal_exchange_takes_no_publications(rabbit, name):
    rabbit.channel.exchange_declare(name, internal=True)
    with rabbit.refusal(403, "internal"):
        rabbit.publish("", "x", name)


def test_an_exclusive_queue_is_its_connections_alone_and_goes_with_it(rabbit, amqp_host):
    with Rabbit(amqp_host) as owner:
        queue = owner.queue("", exclusive=True)
        assert queue.startswith("amq.gen-")
        with rabbit.refusal(405):
            rabbit.count(queue)
        rabbit.publish(queue, "a")
        assert owner.drain("") == "a"
    with rabbit.refusal(404):
        rabbit.count(queue)


def test_auto_delete_follows_the_last_consumer_and_then_the_last_binding(rabbit, name):
    rabbit.channel.exchange_declare(name, auto_delete=True)
    rabbit.channel.queue_bind(rabbit.queue(name, auto_delete=True), name)
    rabbit.drain(name)
    tags = [rabbit.channel.basic_consume(name, print) for _ in range(2)]
    rabbit.channel.basic_cancel(tags[0])
    assert rabbit.channel.queue_declare(name, passive=True).method.consumer_count == 1
    rabbit.channel.basic_cancel(tags[1])
    with rabbit.refusal(404):
        rabbit.count(name)
    with rabbit.refusal(404):
        rabbit.channel.exchange_declare(name, passive=True)


def test_purge_and_delete_count_what_waits_and_respect_their_conditions(rabbit, name):
    bound(rabbit, name, "direct")
    rabbit.publish(name, "abc")
    held = rabbit.get(name, auto_ack=False)[0]
    assert rabbit.channel.queue_purge(name).method.message_count == 2
    rabbit.channel.basic_nack(held.delivery_tag)
    rabbit.wait(lambda: rabbit.count(name) == 1, "the requeue")
    with rabbit.refusal(406, "not empty"):
        rabbit.channel.queue_delete(name, if_empty=True)
    with rabbit.refusal(406, "in use"):
        rabbit.channel.exchange_delete(name, if_unused=True)
    assert rabbit.channel.queue_delete(name).method.message_count == 1
    assert rabbit.channel.queue_delete(name).method.message_count == 0
    rabbit.channel.exchange_delete(name, if_unused=True)
    rabbit.channel.exchange_delete(name)


def test_an_unknown_virtual_host_is_refused(amqp_host):
    with pytest.raises(pika.exceptions.ProbableAccessDeniedError, match="530"):
        Rabbit(amqp_host, virtual_host="absent")


@pytest.mark.only_tandemq
def test_virtual_hosts_share_nothing(rabbit, amqp_host, name):
    with Rabbit(amqp_host, virtual_host="other") as other:
        for client in (rabbit, other):
            client.channel.queue_bind(client.queue(name), "amq.topic", name)
        other.publish(name, "a", "amq.topic")
        rabbit.publish(name, "b")
        assert (other.drain(name), rabbit.drain(name)) == ("a", "b")
