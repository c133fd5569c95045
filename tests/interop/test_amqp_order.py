"""Who is served next, with which message, and until when."""

import pytest
from rabbit import QUORUM, Rabbit, death_of, letters, with_dead_letters


def shares_of(client, queues, total):
    """Consumes from each, and acknowledges one at a time. Gives each consumer's share of the first ones."""
    got = []
    tags = [client.channel.basic_consume(q, lambda _, method, *rest: got.append(method)) for q in queues]
    for index in range(total):
        client.wait(lambda: len(got) >= index + 2, "a full window")  # noqa: B023
        client.channel.basic_ack(got[index].delivery_tag)
    return [[method.consumer_tag for method in got[:total]].count(tag) for tag in tags]


@pytest.mark.parametrize("suffixes", ["abc", "aaa"])
@pytest.mark.parametrize("product", ["pika", "py-amqp"])
def test_consumers_that_share_a_prefetch_are_all_served(amqp_host, rabbit, name, differs, suffixes, product):
    """For py-amqp every prefetch is the channel's."""
    queues = [rabbit.queue(name + suffix) for suffix in suffixes]
    for queue in queues:
        rabbit.publish(queue, "x" * 70)
    with Rabbit(amqp_host, client_properties={"product": product}) as client:
        client.channel.basic_qos(prefetch_count=2, global_qos=product == "pika")
        assert min(shares_of(client, queues, 62)) >= differs(20, 1)


def test_each_of_256_priorities_is_exact(rabbit, name):
    rabbit.queue(name, {"x-max-priority": 255})
    sent = [0, 1, 16, 17, 128, 127, 254, 255, 129]
    for priority in sent:
        rabbit.publish(name, "a", priority=priority)
    assert [rabbit.get(name)[1].priority for _ in sent] == sorted(sent, reverse=True)


def test_a_quorum_queue_serves_two_high_priorities_for_each_older_normal_one(rabbit, name):
    rabbit.queue(name, QUORUM, durable=True)
    for batch, priority in [("a", None), ("b", 0), ("c", 4), ("stu", 5), ("vwxyz", 200), ("d", 1)]:
        rabbit.publish(name, batch, priority=priority)
    assert rabbit.drain(name) == "stauvbwxcyzd"


@pytest.mark.parametrize(("queue_ttl", "own_ttl"), [({"x-message-ttl": 0}, None), ({}, "0")])
def test_a_time_to_live_of_0_reaches_only_a_consumer_that_is_ready(rabbit, name, queue_ttl, own_ttl):
    with_dead_letters(rabbit, name, queue_ttl)
    rabbit.publish(name, "a", expiration=own_ttl)
    assert rabbit.drain(name) == ""
    rabbit.channel.basic_qos(prefetch_count=1)
    got = rabbit.consume(name)
    rabbit.publish(name, "bc", expiration=own_ttl)
    dead = [rabbit.get(name + "dead") for _ in range(2)]
    rabbit.wait(lambda: got, "the delivery")
    assert (letters(got), letters(dead)) == ("b", "ac")
    assert death_of(dead[0][1]) == [("expired", name, 1)]


def test_a_get_right_behind_its_publication_is_too_late_for_a_time_to_live_of_0(amqp_host, name):
    with Rabbit(amqp_host, confirms=False) as client:
        client.queue(name, {"x-message-ttl": 0})
        for _ in range(20):
            client.publish(name, "a")
            assert client.drain(name) == ""


def test_a_time_to_live_counts_from_the_commit(amqp_host, rabbit, name):
    """A later message with the same time to live expires while the transaction is open."""
    with_dead_letters(rabbit, name + "clock", {})
    with Rabbit(amqp_host, confirms=False) as sender:
        got = rabbit.consume(rabbit.queue(name), auto_ack=True)
        sender.channel.tx_select()
        sender.publish(name, "a", expiration="500")
        sender.count(name)
        rabbit.publish(name + "clock", "b", expiration="500")
        rabbit.get(name + "clockdead")
        sender.channel.tx_commit()
    assert letters(rabbit.wait(lambda: got, "the message")) == "a"


def test_a_transaction_routes_at_the_publication(amqp_host, rabbit, name):
    with Rabbit(amqp_host, confirms=False) as sender:
        sender.channel.tx_select()
        sender.publish(name, "a")
        sender.queue(name)
        sender.channel.tx_commit()
    assert rabbit.drain(name) == ""
