"""Each documented limit admits its number, and refuses one more."""

import itertools
import socket

import pytest
from harness import PATIENCE

pytestmark = pytest.mark.only_tandemq


def first_answer(host, data):
    with socket.create_connection((host, 61613), timeout=PATIENCE) as peer:
        peer.sendall(data)
        return peer.makefile("rb").readline()


def padded(start, end, size):
    return start + b"x" * (size - len(start) - len(end)) + end


def upgrade(size):
    start = b"GET / HTTP/1.1\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: "
    return padded(start + b"A" * 22 + b"==\r\nCookie: ", b"\r\n\r\n", size)


@pytest.mark.parametrize(
    ("make", "limit", "consent", "refusal"),
    [
        (lambda size: padded(b"CONNECT\nk:", b"\n\n", size) + b"\0", 64 << 10, b"CONNECTED", b"ERROR"),
        (lambda count: b"CONNECT\n" + b"k:v\n" * count + b"\n\0", 1000, b"CONNECTED", b"ERROR"),
        (upgrade, 16 << 10, b"HTTP/1.1 101", b"HTTP/1.1 431"),
    ],
    ids=["bytes of headers", "headers", "an upgrade request"],
)
def test_the_size_of_a_request(stomp_host, make, limit, consent, refusal):
    assert first_answer(stomp_host, make(limit)).startswith(consent)
    assert first_answer(stomp_host, make(limit + 1)).startswith(refusal)


@pytest.mark.parametrize(("command", "header"), [("BEGIN", "transaction"), ("SUBSCRIBE", "id")])
def test_the_size_of_an_id(stomper, name, command, header):
    client = stomper()
    client.call(command, {"destination": name, header: "x" * 255})
    assert "255 bytes" in client.attempt(command, {"destination": name, header: "x" * 256}).headers["message"]


@pytest.mark.parametrize(
    ("command", "headers", "what"),
    [
        ("BEGIN", lambda n: {"transaction": f"t{n}"}, "transactions"),
        ("SUBSCRIBE", lambda n: {"destination": "/queue/many", "id": f"s{n}"}, "subscriptions"),
        ("SEND", lambda n: {"destination": f"/temp-topic/t{n}"}, "temporary destinations"),
    ],
)
def test_what_a_connection_can_have(stomper, command, headers, what):
    client = stomper()
    for number in range(1024):
        client.connection.send_frame(command, headers(number))
    answer = client.attempt(command, headers(1024)).headers
    assert f"1024 {what}" in answer["message"]
    assert "receipt-id" in answer  # so no earlier frame was refused


def test_a_destination_has_a_size_also_with_options(stomper):
    answer = stomper().attempt("SEND", {"destination": "/queue/q?" + "x" * 60000})
    assert "a destination must be under" in answer.headers["message"]


def test_heart_beats_have_a_least_period(stomp_host):
    with socket.create_connection((stomp_host, 61613), timeout=PATIENCE) as peer:
        peer.sendall(b"CONNECT\naccept-version:1.2\nheart-beat:1,1\n\n\0")
        head = itertools.takewhile(bytes.strip, peer.makefile("rb"))
        assert b"heart-beat:200,200\n" in list(head)


@pytest.mark.parametrize("command", ["SEND", "SUBSCRIBE"])
def test_transformation_is_refused(stomper, name, command):
    answer = stomper().attempt(command, {"destination": name, "id": "s", "transformation": "jms-map-json"})
    assert "transformation is not supported" in answer.headers["message"]
