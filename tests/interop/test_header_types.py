"""A header that the broker reads is converted from an unexpected type, or refused. It is never ignored."""

import struct
from decimal import Decimal

import pytest
from amqp_wire import Wire, frame, method, short, sized
from rabbit import letters

pytestmark = pytest.mark.only_tandemq
ID = "x-deduplication-id"


@pytest.fixture
def delayed(rabbit, name):
    rabbit.channel.exchange_declare(name, "x-delayed-message", arguments={"x-delayed-type": "fanout"})
    rabbit.channel.queue_bind(rabbit.queue(name), name)
    return name


@pytest.mark.parametrize("delay", [Decimal("29.5"), "30", "29.1", "3e1"], ids=repr)
def test_a_delay_is_any_number_rounded_up(rabbit, delayed, delay):
    rabbit.publish("", "a", delayed, headers={"x-delay": delay})
    assert rabbit.get(delayed)[1].headers["x-delay"] == -30


@pytest.mark.parametrize("field", [b"d" + struct.pack(">d", 29.5), b"f" + struct.pack(">f", 30)])
def test_a_delay_may_be_a_floating_point_number(amqp_host, rabbit, delayed, field):
    """pika cannot write one."""
    head = struct.pack(">HHQH", 60, 0, 0, 0x2000) + sized(short("x-delay") + field)
    with Wire(amqp_host) as wire:
        wire.call(method(1, 20, 10, b"\0"))
        wire.socket.sendall(method(1, 60, 40, b"\0\0" + short(delayed) + b"\0\0") + frame(2, 1, head))
        assert rabbit.get(delayed)[1].headers["x-delay"] == -30


@pytest.mark.parametrize(
    "headers",
    [
        {"x-delay": "soon"},
        {"x-delay": ""},
        {"x-delay": True},
        {"x-delay": [5]},
        {"JMSXGroupID": Decimal("1.5")},
        {"JMSXGroupID": True},
        {"JMSXGroupID": "g", "JMSXGroupSeq": "last"},
        {"JMSXGroupID": "g", "JMSXGroupSeq": Decimal("-0.5")},
        {"CC": "q"},
        {"CC": [["q"]]},
        {"BCC": [True]},
        {"BCC": ["q" * 256]},
        {ID: Decimal("0.5")},
        {ID: True},
    ],
    ids=lambda headers: str(headers)[:50],
)
def test_what_cannot_be_converted_is_refused(rabbit, delayed, headers):
    with rabbit.refusal(406, list(headers)[-1]):
        rabbit.publish("", "a", delayed, headers=headers)
    assert rabbit.count(delayed) == 0


def test_an_expiration_may_have_a_fraction_but_no_sign(rabbit, name):
    rabbit.queue(name, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": rabbit.queue(name + "d")})
    rabbit.publish(name, "a", expiration="0.5")
    assert rabbit.get(name + "d")[2] == b"a"
    with rabbit.refusal(406, "expiration"):
        rabbit.publish(name, "b", expiration="-1")


def test_a_number_names_the_same_message_group_as_its_digits(rabbit, name):
    one, two = rabbit.consume(rabbit.queue(name)), rabbit.consume(name)
    for letter, group, sequence in [("a", 7, 1), ("b", "7", "2"), ("c", Decimal(7), "-1"), ("d", 7, 1)]:
        rabbit.publish(name, letter, headers={"JMSXGroupID": group, "JMSXGroupSeq": sequence})
    rabbit.wait(lambda: len(one + two) == 4, "deliveries")
    assert sorted([letters(one), letters(two)]) == ["abc", "d"]


def test_a_number_is_a_routing_key_and_a_deduplication_id(rabbit, name):
    rabbit.channel.exchange_declare(name)
    rabbit.channel.queue_bind(rabbit.queue(name), name, "7")
    for letter, number in zip("abc", [7, "7", Decimal(7)], strict=True):
        rabbit.publish("other", letter, name, headers={"CC": [number], ID: number})
    assert rabbit.drain(name) == "a"


@pytest.mark.parametrize(("mode", "persistent"), [(1, None), (2, "true"), (3, "true")])
def test_a_delivery_mode_above_2_is_persistent(rabbit, stomper, name, mode, persistent):
    rabbit.publish(rabbit.queue(name), "a", delivery_mode=mode)
    client = stomper()
    client.subscribe(f"/queue/{name}")
    assert client.next().headers.get("persistent") == persistent


@pytest.mark.parametrize(("flag", "persistent"), [("1", "true"), ("TRUE", "true"), ("0", None)])
def test_a_stomp_flag_may_be_a_digit(stomper, name, flag, persistent):
    client = stomper()
    client.send(f"/queue/{name}", "a", persistent=flag)
    client.subscribe(f"/queue/{name}")
    assert client.next().headers.get("persistent") == persistent


@pytest.mark.parametrize(
    ("command", "header"),
    [("SEND", header) for header in ("persistent", "priority", "expires", "JMSXGroupSeq")]
    + [("SUBSCRIBE", header) for header in ("browser", "activemq.exclusive", "activemq.noLocal")],
)
def test_stomp_refuses_what_is_neither_a_flag_nor_a_whole_number(stomper, name, command, header):
    answer = stomper().attempt(command, {"destination": f"/queue/{name}", "id": "s", header: "2.5"})
    assert (answer.cmd, header in answer.headers["message"]) == ("ERROR", True)


def test_the_first_millisecond_of_1970_is_past_like_any_other(stomper, name):
    client = stomper()
    client.subscribe(f"/queue/{name}")
    client.send(f"/queue/{name}", "a", expires=1, persistent="false")
    client.send(f"/queue/{name}", "b")
    assert client.letters(1) == "b"
