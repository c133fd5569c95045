"""What no stock client sends, and what a publisher is told at a limit."""

import contextlib
import socket
import struct

import pika
import pytest
from amqp_wire import GREETING, OPENING, PUBLISH, declare, first_close, frame, header, method, nested, sized
from harness import PATIENCE
from rabbit import Rabbit

pytestmark = pytest.mark.only_tandemq


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        pytest.param(struct.pack(">BHI", 1, 1, 0xFFFFFFFF), (0, 501), id="a huge frame"),
        pytest.param(frame(1, 1, b"\0\x5a\0\x0a", end=b"\0"), (0, 501), id="no end marker"),
        pytest.param(frame(9, 1, b""), (0, 501), id="an unknown frame type"),
        pytest.param(frame(1, 1, b"\0"), (0, 501), id="half a method"),
        pytest.param(method(1, 99, 1), (0, 540), id="an unknown method"),
        pytest.param(method(2, 90, 10), (0, 504), id="a channel that is not open"),
        pytest.param(
            b"".join(method(n, 20, 10, b"\0") for n in range(2, 12)), (0, 530), id="a channel past the limit"
        ),
        pytest.param(declare(nested(32)), (0, 502), id="a table nested too deep"),
        pytest.param(declare(sized(b"\0V" * 16385)), (0, 502), id="too many fields"),
        pytest.param(declare(sized(b"\x01kS\xff\xff\xff\xff")), (0, 502), id="a field that claims too much"),
        pytest.param(declare(sized(b"\x01kU\0\0")), (0, 502), id="an unknown field type"),
        pytest.param(frame(3, 1, b"x"), (0, 505), id="a body without a header"),
        pytest.param(PUBLISH + PUBLISH, (0, 505), id="a method amid content"),
        pytest.param(PUBLISH + header(1) + frame(3, 1, b"xx"), (0, 505), id="a body past its size"),
        pytest.param(PUBLISH + header(0, b"\x80\0\x09x"), (0, 501), id="properties cut short"),
        pytest.param(PUBLISH + header(2**64 - 1), (1, 406), id="a huge body"),
        pytest.param(method(1, 50, 10, b"\0\0\x02q\0\0" + sized(b"")), (1, 406), id="a NUL in a name"),
        pytest.param(method(1, 60, 40, b"\0\0\0\0\x02"), (0, 540), id="immediate"),
        pytest.param(method(1, 20, 20, b"\0"), (0, 540), id="flow off"),
    ],
)
def test_bad_input_gets_the_protocols_own_error(amqp_host, data, expected):
    assert first_close(amqp_host, OPENING + data) == expected


def test_every_field_type_is_passed_on_unchanged(amqp_host, rabbit):
    sizes = {
        "t": 1,
        "b": 1,
        "B": 1,
        "s": 2,
        "u": 2,
        "I": 4,
        "i": 4,
        "l": 8,
        "L": 8,
        "f": 4,
        "d": 8,
        "D": 5,
        "T": 8,
        "V": 0,
    }
    fields = b"".join(b"\x01" + 2 * kind.encode() + bytes(range(size)) for kind, size in sizes.items())
    properties = b"\x20\0" + sized(fields + b"\x01xx" + sized(b"\0") + b"\x01FF" + nested(30))
    get = method(1, 60, 70, b"\0\0\x01q\x01")
    with socket.create_connection((amqp_host, 5672), timeout=PATIENCE) as peer:
        peer.sendall(OPENING + declare(sized(b"")) + PUBLISH + header(0, properties) + get)
        got = b""
        while header(0, properties) not in got:
            more = peer.recv(65536)
            assert more
            got += more


def test_another_protocol_is_told_which_is_spoken(amqp_host):
    with socket.create_connection((amqp_host, 5672), timeout=PATIENCE) as peer:
        peer.sendall(b"AMQP\0\x01\0\0")
        assert peer.makefile("rb").read() == GREETING


@pytest.fixture
def small(cluster):
    path = cluster.folder / "broker.conf"
    path.write_text("[queue q]\nmax-messages = 2\n")
    return cluster.start_lone("--config", path)


def listen_for_blocks(rabbit):
    notices = []
    rabbit.connection.add_on_connection_blocked_callback(lambda _, frame: notices.append(frame.method.reason))
    rabbit.connection.add_on_connection_unblocked_callback(lambda *_: notices.append("unblocked"))
    return notices


def test_a_publisher_to_a_full_queue_is_blocked_until_it_drains(small, cluster):
    with Rabbit(small.host, confirms=False) as publisher:
        notices = listen_for_blocks(publisher)
        publisher.publish(publisher.queue("q"), "abc")
        assert "the queue q is full" in publisher.wait(lambda: notices, "the block")[0]
        assert cluster.receive(3) == [b"a", b"b", b"c"]
        publisher.wait(lambda: notices[-1] == "unblocked", "the unblock")


def test_one_that_also_consumes_is_refused_and_its_acknowledgements_make_room(small):
    with Rabbit(small.host) as both:
        notices = listen_for_blocks(both)
        both.publish(both.queue("q"), "ab")
        tag = both.get("q", auto_ack=False)[0].delivery_tag
        with pytest.raises(pika.exceptions.NackError):
            both.publish("q", "x")
        assert "is full" in both.wait(lambda: notices, "the reason")[0]
        both.channel.basic_ack(tag)
        both.publish("q", "c")
        assert both.drain("q") == "bc"


@pytest.mark.parametrize("protocol", ["amqp", "amqp in transactions", "stomp"])
def test_a_client_that_leaves_large_answers_unread_is_held_until_it_reads(tandemq_host, protocol):
    echoed = b"~" * 60000
    port, opening = 5672, OPENING
    request = method(1, 60, 40, b"\0\0\0\x07nowhere\x01") + header(len(echoed)) + frame(3, 1, echoed)
    if protocol == "amqp in transactions":
        opening, request = OPENING + method(1, 90, 10), request + method(1, 90, 20)
    elif protocol == "stomp":
        port, opening = 61613, b"CONNECT\n\n\0"
        request = b"SEND\ndestination:/topic/nowhere\nreceipt:" + echoed + b"\n\n\0"
    with socket.create_connection((tandemq_host, port), timeout=1) as peer:
        peer.sendall(opening)
        sent = 0
        with contextlib.suppress(TimeoutError):
            while sent < 2000:
                peer.sendall(request)
                sent += 1
        assert sent < 2000
        peer.settimeout(PATIENCE)
        due = sent * len(echoed)
        while due > 0:
            data = peer.recv(1 << 20)
            assert data
            due -= data.count(b"~")


def test_the_returns_of_all_open_transactions_of_a_connection_share_one_limit(rabbit):
    def leave_return(channel):
        channel.basic_publish("", "nowhere", bytes(600_000), mandatory=True)
        channel.basic_qos()

    first, second, third, fourth = channels = [rabbit.connection.channel() for _ in range(4)]
    for channel in channels:
        channel.tx_select()
    leave_return(first)
    leave_return(second)
    with rabbit.refusal(311, "returns that wait"):
        leave_return(third)
    for release in first.tx_commit, second.tx_rollback:
        release()
        leave_return(fourth)
