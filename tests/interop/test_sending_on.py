"""A consumer that sends a message on with its x-deduplication-id has sent something new, once."""

import pytest

pytestmark = pytest.mark.only_tandemq
ID = {"x-deduplication-id": "order-1"}


def test_an_amqp_consumer_sends_a_message_back_round_after_round(rabbit, name):
    rabbit.publish(rabbit.queue(name), "aa", headers=ID)
    for _ in range(3):
        _, properties, _ = rabbit.get(name)
        assert rabbit.count(name) == 0
        rabbit.publish(name, "aa", headers=properties.headers)
    rabbit.publish(name, "b", headers=ID)
    assert rabbit.drain(name) == "a"


def test_a_stomp_consumer_does_too(stomper, name):
    client = stomper()
    client.subscribe(f"/queue/{name}")
    client.send(f"/queue/{name}", "aa", **ID)
    for _ in range(3):
        headers = client.next().headers
        client.send(f"/queue/{name}", "aa", **{k: v for k, v in headers.items() if k.startswith("x-")})
    client.send(f"/queue/{name}", "z")
    assert client.letters(2) == "az"


def test_a_redelivery_that_is_sent_on_again_is_a_repeat(rabbit, name):
    rabbit.publish(rabbit.queue(name), "a", headers=ID)
    for _ in range(2):
        method, properties, _ = rabbit.get(name, auto_ack=False)
        rabbit.publish(rabbit.queue(name + "next"), "a", headers=properties.headers)
        rabbit.channel.basic_nack(method.delivery_tag)
    assert rabbit.drain(name + "next") == "a"


def test_the_consumers_of_two_copies_each_send_theirs_on(rabbit, name):
    copies = [rabbit.queue(name + letter) for letter in "ab"]
    rabbit.publish(copies[0], "x", headers={**ID, "BCC": copies[1:]})
    for queue in copies:
        rabbit.publish(rabbit.queue(name), queue[-1], headers=rabbit.get(queue)[1].headers)
    assert rabbit.drain(name) == "ab"


def test_the_parts_of_a_message_that_is_split_are_each_stored_once(rabbit, stomper, name):
    rabbit.publish(rabbit.queue(name), "x", headers=ID)
    headers = rabbit.get(name)[1].headers
    rabbit.publish(name, "abab", headers=headers)
    assert rabbit.drain(name) == "ab"
    client = stomper()
    client.send(f"/queue/{name}", "cdcd", **headers)
    client.send(f"/queue/{name}", "z")
    client.subscribe(f"/queue/{name}")
    assert client.letters(3) == "cdz"
