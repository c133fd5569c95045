"""Where TandemQ deliberately differs from RabbitMQ and ActiveMQ. Each test states what both do."""

import pika
import pytest
from rabbit import QUORUM, Rabbit


def reply_code(action):
    """None if the channel survives."""
    try:
        action()
    except pika.exceptions.ChannelClosedByBroker as closed:
        return closed.reply_code


@pytest.mark.parametrize(
    "arguments",
    [
        {"x-delivery-limit": 3},
        {**QUORUM, "x-max-priority": 3},
        {"x-queue-mode": "odd"},
        {"x-message-ttl": 1 << 40},
        {"x-message-ttl": None},
    ],
    ids=str,
)
def test_more_queue_arguments_are_accepted(rabbit, name, differs, arguments):
    assert reply_code(lambda: rabbit.queue(name, arguments, durable=True)) == differs(None, 406)


def test_a_name_has_no_control_characters(rabbit, name, differs):
    assert reply_code(lambda: rabbit.queue(f"{name}\tx")) == differs(406, None)


@pytest.mark.parametrize(("limit", "reference"), [(20, "Abc"), (-1, "bcA")])
def test_a_quorum_queue_requeues_in_place(rabbit, name, differs, limit, reference):
    rabbit.publish(rabbit.queue(name, {**QUORUM, "x-delivery-limit": limit}, durable=True), "abc")
    rabbit.channel.basic_nack(rabbit.get(name, auto_ack=False)[0].delivery_tag)
    rabbit.wait(lambda: rabbit.count(name) == 3, "the requeue")
    assert rabbit.drain(name) == differs("Abc", reference)


def test_a_declaration_without_a_type_matches_a_quorum_queue(rabbit, name, differs):
    rabbit.queue(name, QUORUM, durable=True)
    assert reply_code(lambda: rabbit.queue(name, durable=True)) == differs(None, 406)
    rabbit.channel = rabbit.new_channel()
    assert reply_code(lambda: rabbit.queue(name, {"x-queue-type": "classic"}, durable=True)) == 406


def test_a_quorum_queue_without_a_place_for_dead_letters_has_no_limit(rabbit, name, differs):
    rabbit.publish(rabbit.queue(name, QUORUM, durable=True), "a")
    for _ in range(21):
        rabbit.channel.basic_nack(rabbit.get(name, auto_ack=False)[0].delivery_tag)
    rabbit.publish(name, "z")
    assert rabbit.drain(name) == differs("Az", "z")


@pytest.mark.parametrize("properties", [{"expiration": "1.5"}, {"expiration": "1e3"}], ids=str)
def test_more_numbers_are_converted(rabbit, name, differs, properties):
    assert reply_code(lambda: rabbit.publish(rabbit.queue(name), "a", **properties)) == differs(None, 406)


def test_a_cc_that_is_no_routing_key_is_refused(rabbit, name, differs):
    headers = {"CC": [True]}
    assert reply_code(lambda: rabbit.publish(rabbit.queue(name), "a", headers=headers)) == differs(406, None)


def connection_reply_code(action):
    """None if the connection survives."""
    try:
        action()
    except pika.exceptions.ConnectionClosedByBroker as closed:
        return closed.reply_code


def test_a_quorum_queue_takes_a_prefetch_for_the_channel(rabbit, name, differs):
    rabbit.queue(name, QUORUM, durable=True)
    rabbit.channel.basic_qos(prefetch_count=2, global_qos=True)
    assert connection_reply_code(lambda: rabbit.consume(name)) == differs(None, 540)


def test_a_full_priority_queue_drops_its_lowest_priority(rabbit, name, differs):
    rabbit.queue(name, {"x-max-length": 2, "x-max-priority": 5})
    for letter, priority in zip("abc", [2, 4, 1], strict=True):
        rabbit.publish(name, letter, priority=priority)
    assert rabbit.drain(name) == differs("ba", "ac")


def test_a_message_expires_behind_one_that_does_not(rabbit, name, differs):
    dead, later = rabbit.queue(name + "dead"), name + "later"
    for queue in (name, later):
        rabbit.queue(queue, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
    rabbit.publish(name, "a")
    rabbit.publish(name, "b", expiration="1")
    rabbit.publish(later, "c", expiration="200")
    assert rabbit.get(dead)[2] == differs(b"b", b"c")


def test_message_groups_hold_for_amqp_too(rabbit, name, differs):
    one, two = rabbit.consume(rabbit.queue(name)), rabbit.consume(name)
    rabbit.publish(name, "ab", headers={"JMSXGroupID": "g"})
    rabbit.wait(lambda: len(one + two) == 2, "deliveries")
    assert sorted([len(one), len(two)]) == differs([0, 2], [1, 1])


def test_a_transaction_that_found_room_commits_whole(amqp_host, rabbit, name, differs):
    rabbit.queue(name, {"x-max-length": 1, "x-overflow": "reject-publish"})
    with Rabbit(amqp_host, confirms=False) as sender:
        sender.channel.tx_select()
        sender.publish(name, "ab")
        assert reply_code(sender.channel.tx_commit) == differs(None, 406)
    assert rabbit.drain(name) == differs("ab", "a")


@pytest.mark.parametrize("headers", [{"id": "s"}, {"id": "t", "ack": "odd"}], ids=str)
def test_a_repeated_subscription_id_and_an_unknown_ack_mode_are_refused(stomper, name, differs, headers):
    client = stomper()
    client.subscribe(f"/queue/{name}")
    answer = client.attempt("SUBSCRIBE", {"destination": f"/queue/{name}", **headers})
    assert answer.cmd == differs("ERROR", "RECEIPT")


@pytest.mark.parametrize(("sent", "delivered"), [("plain", "/queue/plain"), ("", None)])
def test_a_reply_address_is_normalized(stomper, name, differs, sent, delivered):
    client = stomper()
    client.send(f"/queue/{name}", "a", **{"reply-to": sent})
    client.subscribe(f"/queue/{name}")
    assert client.next().headers.get("reply-to") == differs(delivered, sent)


def test_a_nack_dead_letters_a_non_persistent_message_too(stomper, name, differs):
    client = stomper()
    client.subscribe(f"/queue/{name}", "client-individual")
    for letter, persistent in (("a", "false"), ("b", "true")):
        client.send(f"/queue/{name}", letter, persistent=persistent, test=name)
        client.settle(client.next(), "NACK")
    client.subscribe("/queue/ActiveMQ.DLQ", id="dead", selector=f"test = '{name}'")
    assert client.next().body == differs(b"a", b"b")


def test_only_a_dead_letter_has_an_original_destination(stomper, name, differs):
    client = stomper()
    client.subscribe(f"/queue/Consumer.A.VirtualTopic.{name}")
    client.send(f"/topic/VirtualTopic.{name}", "a")
    assert client.next().headers.get("original-destination") == differs(None, f"/topic/VirtualTopic.{name}")


@pytest.mark.only_tandemq
def test_a_prefetch_of_zero_is_one(stomper, name):
    """ActiveMQ delivers nothing."""
    client = stomper()
    client.subscribe(f"/queue/{name}", "client", **{"activemq.prefetchSize": 0})
    client.send(f"/queue/{name}", "a")
    assert client.letters(1) == "a"
