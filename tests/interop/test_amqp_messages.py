"""Publishing, consuming, and what queue arguments do to messages."""

import datetime
import decimal

import amqp_wire
import pika
import pytest
from rabbit import Properties, Rabbit, death_of, letters, with_dead_letters


@pytest.mark.parametrize("size", [0, 4088, 4089, 300_000])
def test_properties_and_bodies_arrive_as_sent_whatever_the_frame_size(rabbit, amqp_host, name, differs, size):
    headers = {
        "flag": True,
        "small": -5,
        "large": 1 << 40,
        "text": "é",
        "data": b"\xff\0",
        "void": None,
        "decimal": decimal.Decimal("1.25"),
        "time": datetime.datetime(2030, 1, 2),
        "array": [1, ["a"]],
        "table": {"k": {}},
    }
    sent = Properties("a/b", "gzip", headers, 2, 200, "c", "r", "600000", "m", 1234, "t", "guest", "app")
    body = bytes(index % 251 for index in range(size))
    rabbit.channel.basic_publish("", rabbit.queue(name), body, sent)
    with Rabbit(amqp_host, frame_max=differs(4096, 8192)) as small:
        _, properties, got = small.get(name)
    assert (vars(properties), got or b"") == (vars(sent), body)


def test_requeued_messages_regain_their_places_and_are_marked(rabbit, name):
    rabbit.publish(rabbit.queue(name), "abcdef")
    tags = [rabbit.get(name, auto_ack=False)[0].delivery_tag for _ in range(5)]
    assert tags == [1, 2, 3, 4, 5]
    rabbit.channel.basic_ack(2)
    rabbit.channel.basic_reject(4, requeue=False)
    rabbit.channel.basic_nack(3, multiple=True)
    rabbit.channel.basic_recover(requeue=True)
    assert rabbit.drain(name) == "ACEf"
    rabbit.channel.basic_ack(2)
    with rabbit.refusal(406, "unknown delivery tag 2"):
        rabbit.count(name)


def test_prefetch_limits_each_later_consumer_or_at_once_the_channel(rabbit, name):
    rabbit.publish(rabbit.queue(name), "abcdefghij")
    rabbit.channel.basic_qos(prefetch_count=2)
    one, two = rabbit.consume(name), rabbit.consume(name)
    rabbit.channel.basic_qos(prefetch_count=5)
    rabbit.wait_for_counts(name, 6, (one, 2), (two, 2))
    rabbit.channel.close()
    rabbit.channel = rabbit.new_channel()
    rabbit.channel.basic_qos(prefetch_count=3, global_qos=True)
    got = rabbit.consume(name)
    rabbit.channel.basic_consume(name, lambda _, *delivery: got.append(delivery))
    rabbit.wait_for_counts(name, 7, (got, 3))
    rabbit.channel.basic_qos(prefetch_count=4, global_qos=True)
    rabbit.wait_for_counts(name, 6, (got, 4))
    rabbit.channel.basic_ack(0, multiple=True)
    rabbit.wait_for_counts(name, 2, (got, 8))


@pytest.mark.only_tandemq
def test_celerys_library_can_raise_a_running_consumers_prefetch(amqp_host, name):
    with Rabbit(amqp_host, client_properties={"product": "py-amqp"}) as celery:
        celery.publish(celery.queue(name), "abc")
        celery.channel.basic_qos(prefetch_count=1)
        got = celery.consume(name)
        celery.wait_for_counts(name, 2, (got, 1))
        celery.channel.basic_qos(prefetch_count=2)
        celery.wait_for_counts(name, 1, (got, 2))


def test_a_cancelled_consumer_keeps_what_it_holds_until_its_channel_closes(rabbit, name):
    rabbit.publish(rabbit.queue(name), "ab")
    got = rabbit.consume(name, consumer_tag="mine")
    rabbit.wait_for_counts(name, 0, (got, 2))
    rabbit.channel.basic_cancel("mine")
    rabbit.channel.basic_ack(1)
    assert rabbit.count(name) == 0
    rabbit.channel.close()
    rabbit.channel = rabbit.new_channel()
    rabbit.wait(lambda: rabbit.count(name), "the requeue")
    assert rabbit.drain(name) == "B"


def test_deleting_a_queue_cancels_its_consumers(rabbit, name):
    cancels = []
    rabbit.channel.add_on_cancel_callback(cancels.append)
    rabbit.consume(rabbit.queue(name), consumer_tag="mine")
    rabbit.new_channel().queue_delete(name)
    assert rabbit.wait(lambda: cancels, "the cancel")[0].method.consumer_tag == "mine"


def test_an_exclusive_consumer_admits_no_other(rabbit, name):
    rabbit.consume(rabbit.queue(name), rabbit.new_channel(), exclusive=True)
    with rabbit.refusal(403, "in exclusive use"):
        rabbit.consume(name)


def test_a_get_passes_an_exclusive_consumer(rabbit, name):
    rabbit.channel.basic_qos(prefetch_count=1)
    held = rabbit.consume(rabbit.queue(name), exclusive=True)
    rabbit.publish(name, "ab")
    rabbit.wait_for_counts(name, 1, (held, 1))
    assert rabbit.drain(name) == "b"
    with rabbit.refusal(403, "in exclusive use"):
        rabbit.consume(name)


def test_a_single_active_consumer_is_followed_by_the_next(rabbit, name):
    rabbit.queue(name, {"x-single-active-consumer": True})
    first = rabbit.consume(name, auto_ack=True, consumer_tag="first")
    second = rabbit.consume(name, auto_ack=True)
    rabbit.publish(name, "abc")
    rabbit.wait_for_counts(name, 0, (first, 3), (second, 0))
    rabbit.channel.basic_cancel("first")
    rabbit.publish(name, "d")
    rabbit.wait_for_counts(name, 0, (second, 1))


def test_a_consumer_of_a_higher_priority_takes_first(rabbit, name):
    rabbit.channel.basic_qos(prefetch_count=2)
    low, high = rabbit.consume(rabbit.queue(name)), rabbit.consume(name, arguments={"x-priority": 5})
    rabbit.publish(name, "abc")
    rabbit.wait_for_counts(name, 0, (low, 1), (high, 2))
    assert letters(low) == "c"


def test_a_transaction_covers_publications_and_settlements(amqp_host, rabbit, name):
    rabbit.publish(rabbit.queue(name), "ab")
    with Rabbit(amqp_host, confirms=False) as worker:
        worker.channel.tx_select()
        tags = [worker.get(name, auto_ack=False)[0].delivery_tag for _ in range(2)]
        for ending, letter in ((worker.channel.tx_rollback, "x"), (worker.channel.tx_commit, "y")):
            worker.publish(name, letter)
            worker.channel.basic_ack(tags[0])
            worker.channel.basic_nack(tags[1])
            assert worker.count(name) == 0
            ending()
    assert rabbit.drain(name) == "By"


def test_direct_replies_reach_the_channel_that_asked(rabbit, amqp_host, name):
    rabbit.queue(name)
    with rabbit.refusal(406, "fast reply consumer does not exist"):
        rabbit.publish(name, "q", reply_to="amq.rabbitmq.reply-to")
    assert rabbit.channel.queue_declare("amq.rabbitmq.reply-to", passive=True).method.consumer_count == 1
    replies = rabbit.consume("amq.rabbitmq.reply-to", auto_ack=True)
    rabbit.publish(name, "q", reply_to="amq.rabbitmq.reply-to")
    with Rabbit(amqp_host) as server:
        server.publish(server.get(name)[1].reply_to, "a")
    assert letters(rabbit.wait(lambda: replies, "the reply")) == "a"


@pytest.mark.parametrize(("arguments", "expected"), [({}, "abcde"), ({"x-max-priority": 10}, "cedba")])
def test_priority_counts_only_in_a_queue_declared_with_it(rabbit, name, arguments, expected):
    rabbit.queue(name, arguments)
    for letter, priority in zip("abcde", [None, 1, 10, 9, 200], strict=True):
        rabbit.publish(name, letter, priority=priority)
    assert rabbit.drain(name) == expected


@pytest.mark.parametrize("limit", [{"x-max-length": 2}, {"x-max-length-bytes": 2}])
@pytest.mark.parametrize(
    ("overflow", "kept", "dead"),
    [("drop-head", "bc", "a"), ("reject-publish", "ab", ""), ("reject-publish-dlx", "ab", "c")],
)
def test_a_queue_keeps_its_length(rabbit, name, limit, overflow, kept, dead):
    with_dead_letters(rabbit, name, {**limit, "x-overflow": overflow})
    rabbit.publish(name, "ab", content_type="text/plain")
    if overflow == "drop-head":
        rabbit.publish(name, "c")
    else:
        with pytest.raises(pika.exceptions.NackError):
            rabbit.publish(name, "c")
    assert rabbit.drain(name) == kept
    for letter in dead:
        _, properties, body = rabbit.get(name + "dead")
        assert (body.decode(), death_of(properties)) == (letter, [("maxlen", name, 1)])


@pytest.mark.parametrize(("queue_ttl", "own_ttl"), [(20, "600000"), (600000, "20"), (0, None)])
def test_the_shorter_time_to_live_dead_letters_a_message(rabbit, name, queue_ttl, own_ttl):
    with_dead_letters(rabbit, name, {"x-message-ttl": queue_ttl, "x-dead-letter-routing-key": "new"})
    rabbit.publish(name, "a", expiration=own_ttl)
    method, properties, _ = rabbit.get(name + "dead")
    death = properties.headers["x-death"][0]
    assert (method.exchange, method.routing_key, properties.expiration) == (name, "new", None)
    assert (death["exchange"], death["routing-keys"], death.get("original-expiration")) == (
        "",
        [name],
        own_ttl,
    )
    assert properties.headers["x-first-death-reason"] == "expired"


@pytest.mark.parametrize("arguments", [{}, {"x-dead-letter-routing-key": "k"}], ids=str)
def test_a_death_tells_of_cc_keys_and_not_of_bcc_keys(rabbit, name, arguments):
    with_dead_letters(rabbit, name, {"x-message-ttl": 0, **arguments})
    rabbit.publish(name, "a", headers={"CC": ["copy"], "BCC": ["hidden"]})
    headers = rabbit.get(name + "dead")[1].headers
    assert (headers["x-death"][0]["routing-keys"], headers.get("CC")) == ([name, "copy"], ["copy"])


@pytest.mark.parametrize(("publishes_again", "count"), [(False, 3), (True, 2)])
def test_a_retry_loop_counts_its_rounds_since_the_last_publication(rabbit, name, publishes_again, count):
    wait = name + "wait"
    rabbit.queue(name, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": wait})
    rabbit.queue(wait, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": name, "x-message-ttl": 1})
    rabbit.publish(name, "a")
    for round in range(3):
        method, properties, body = rabbit.get(name, auto_ack=False)
        if round == 1 and publishes_again:
            rabbit.channel.basic_ack(method.delivery_tag)
            rabbit.channel.basic_publish("", name, body, properties)
            method = rabbit.get(name, auto_ack=False)[0]
        rabbit.channel.basic_reject(method.delivery_tag, requeue=False)
    properties = rabbit.get(name)[1]
    assert death_of(properties) == [("expired", wait, count), ("rejected", name, count)]
    assert properties.headers["x-first-death-queue"] == name


def test_a_circle_of_expiries_ends_where_it_would_close(rabbit, name):
    with_dead_letters(rabbit, name, {"x-message-ttl": 1})
    rabbit.channel.queue_bind(name, name)
    rabbit.publish(name, "a")
    assert rabbit.get(name + "dead")[2] == b"a"
    rabbit.publish(name, "b")
    assert rabbit.get(name + "dead")[2] == b"b"


def test_a_quorum_queue_counts_deliveries_up_to_its_limit(rabbit, name):
    with_dead_letters(rabbit, name, {"x-queue-type": "quorum", "x-delivery-limit": 2}, durable=True)
    rabbit.publish(name, "a")
    for count in range(3):
        method, properties, _ = rabbit.get(name, auto_ack=False)
        assert (properties.headers or {}).get("x-delivery-count", 0) == count
        rabbit.channel.basic_nack(method.delivery_tag)
    assert death_of(rabbit.get(name + "dead")[1]) == [("delivery_limit", name, 1)]


def test_an_unused_queue_expires(rabbit, name):
    rabbit.queue_with_witness(name, {"x-expires": 500})
    assert rabbit.wait(lambda: rabbit.is_gone(name), "the queue's exchange to go with it")


@pytest.mark.only_tandemq
def test_a_delayed_exchange_routes_when_the_delay_is_over(rabbit, name):
    rabbit.channel.exchange_declare(name, "x-delayed-message", arguments={"x-delayed-type": "topic"})
    rabbit.channel.queue_bind(rabbit.queue(name), name, "a.*")
    for letter, delay in zip("nlp", [3_600_000, 50, None], strict=True):
        rabbit.publish("a.b", letter, name, headers={"x-delay": delay})
    got = {
        body: properties.headers["x-delay"] for _, properties, body in (rabbit.get(name), rabbit.get(name))
    }
    assert (got, rabbit.count(name)) == ({b"p": None, b"l": -50}, 0)


@pytest.mark.only_tandemq  # amqp_wire sends its handshake without waiting, and RabbitMQ resets the connection
def test_what_is_sent_behind_a_get_waits_for_its_answer(amqp_host, rabbit, name):
    rabbit.publish(rabbit.queue(name), "ab")
    arguments = b"\0\0" + bytes([len(name)]) + name.encode() + b"\0"
    get, purge = (amqp_wire.method(1, *ids, arguments) for ids in ((60, 70), (50, 30)))
    get_ok, purge_ok, get_empty = (60, 71), (50, 31), (60, 72)
    assert amqp_wire.answers_until_close(amqp_host, get + purge + get) == [get_ok, purge_ok, get_empty]
    assert rabbit.drain(name) == "A"
