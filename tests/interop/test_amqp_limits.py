"""Each documented limit admits its number, and refuses one more."""

import pytest
from amqp_wire import OPENING, declare, first_close, frame, header, method, nested, opening, sized
from rabbit import Rabbit

pytestmark = pytest.mark.only_tandemq

UNKNOWN_METHOD = method(1, 99, 1)
NOT_IMPLEMENTED = (0, 540)
START_OK_OVERHEAD = 27  # its payload, but for the password


def short(text):
    return bytes([len(text)]) + text.encode()


def channels(count):
    return opening(channel_max=0) + b"".join(method(number, 20, 10, b"\0") for number in range(2, count + 1))


def body_frame(size):
    return OPENING + method(1, 60, 40, b"\0\0\0\0\0") + header(size) + frame(3, 1, bytes(size))


@pytest.mark.parametrize(
    ("make", "limit", "code"),
    [
        pytest.param(channels, 2047, 530, id="channels"),
        pytest.param(lambda count: opening(channel_max=count), 2047, 530, id="channel_max"),
        pytest.param(lambda size: opening(frame_max=size), 128 << 10, 530, id="frame_max"),
        pytest.param(body_frame, 128 << 10, 501, id="a frame"),
        pytest.param(
            lambda size: opening(password=b"p" * (size - START_OK_OVERHEAD)),
            16 << 10,
            501,
            id="the handshake",
        ),
        pytest.param(lambda count: OPENING + declare(sized(b"\0V" * count)), 16384, 502, id="fields"),
        pytest.param(lambda depth: OPENING + declare(nested(depth - 1)), 32, 502, id="nesting"),
    ],
)
def test_a_limit_of_the_connection(amqp_host, make, limit, code):
    """An unknown method behind the input shows that the broker has got that far."""
    assert first_close(amqp_host, make(limit) + UNKNOWN_METHOD) == NOT_IMPLEMENTED
    assert first_close(amqp_host, make(limit + 1) + UNKNOWN_METHOD) == (0, code)


def test_routing_keys_of_a_message(rabbit, name):
    others = [f"absent{number}" for number in range(62)]
    rabbit.publish("first", "a", headers={"CC": others, "BCC": [rabbit.queue(name)]})
    with rabbit.refusal(406, "64 routing keys"):
        rabbit.publish("first", "x", headers={"CC": others, "BCC": [name, "more"]})
    assert rabbit.drain(name) == "a"


@pytest.mark.parametrize(
    ("within", "beyond", "why"),
    [
        ({f"k{n}": n for n in range(64)}, {f"k{n}": n for n in range(65)}, "64 arguments"),
        ({"k": "v" * 8100}, {"k": "v" * 8192}, "8192 bytes"),
    ],
    ids=["arguments", "bytes"],
)
def test_the_size_of_a_binding(rabbit, name, within, beyond, why):
    rabbit.channel.exchange_declare(name, "headers")
    rabbit.channel.queue_bind(rabbit.queue(name), name, "", within)
    with rabbit.refusal(406, why):
        rabbit.channel.queue_bind(name, name, "", beyond)
    rabbit.publish("", "a", name, headers=within)
    assert rabbit.drain(name) == "a"


def test_exchanges_and_bindings_of_the_broker(cluster):
    host = cluster.start_lone().host
    standard = 5
    exchanges = (b"\0\0" + short(f"e{n}") + b"\x06direct\x10" + sized(b"") for n in range(100_000 - standard))
    bindings = (
        b"\0\0\x01q" + short(f"e{n // 4}") + short(f"{n}") + b"\x01" + sized(b"") for n in range(200_000)
    )
    requests = [
        *(method(1, 40, 10, each) for each in exchanges),
        *(method(1, 50, 20, each) for each in bindings),
    ]
    assert (
        first_close(host, OPENING + declare(sized(b"")) + b"".join(requests) + UNKNOWN_METHOD)
        == NOT_IMPLEMENTED
    )
    with Rabbit(host) as rabbit:
        with rabbit.refusal(406, "100000 exchanges"):
            rabbit.channel.exchange_declare("more")
        with rabbit.refusal(406, "200000 bindings"):
            rabbit.channel.queue_bind("q", "e0", "more")
        rabbit.channel.exchange_delete("e0")
        rabbit.channel.exchange_declare("more")
        rabbit.channel.queue_bind("q", "more", "more")
        rabbit.publish("more", "a", "more")
        assert rabbit.drain("q") == "a"


def test_streams_are_refused(rabbit, name):
    with rabbit.refusal(406, "'stream' is not supported"):
        rabbit.queue(name, {"x-queue-type": "stream"}, durable=True)
