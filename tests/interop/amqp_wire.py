"""AMQP frames, for what no stock client sends."""

import contextlib
import socket
import struct

from harness import PATIENCE

GREETING = b"AMQP\0\0\x09\x01"


def frame(kind, channel, payload, end=b"\xce"):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + end


def method(channel, class_id, method_id, arguments=b""):
    return frame(1, channel, struct.pack(">HH", class_id, method_id) + arguments)


def sized(data):
    return struct.pack(">I", len(data)) + data


def nested(depth):
    return sized(b"" if depth == 0 else b"\x01kF" + nested(depth - 1))


def declare(table):
    return method(1, 50, 10, b"\0\0\x01q\0" + table)


def header(size, properties=b"\0\0"):
    return frame(2, 1, struct.pack(">HHQ", 60, 0, size) + properties)


def opening(channel_max=10, frame_max=131072, password=b"p"):
    """The handshake, and channel 1."""
    return (
        GREETING
        + method(0, 10, 11, sized(b"") + b"\x05PLAIN" + sized(b"\0u\0" + password) + b"\x05en_US")
        + method(0, 10, 31, struct.pack(">HIH", channel_max, frame_max, 0))
        + method(0, 10, 40, b"\x01/\0\0")
        + method(1, 20, 10, b"\0")
    )


OPENING = opening()
PUBLISH = method(1, 60, 40, b"\0\0\0\x01q\0")


class Wire:
    """A connection of the user guest that waits for each answer of the handshake, as RabbitMQ demands."""

    def __init__(self, host, heartbeat=0, login=b"\0guest\0guest"):
        self.socket = socket.create_connection((host, 5672), timeout=PATIENCE)
        self.stream = self.socket.makefile("rb")
        about = sized(b"\x0ccapabilitiesF" + sized(b"\x16consumer_cancel_notifyt\1"))
        self.call(GREETING)
        self.call(method(0, 10, 11, about + b"\x05PLAIN" + sized(login) + b"\x05en_US"))
        tune = method(0, 10, 31, struct.pack(">HIH", 10, 131072, heartbeat))
        assert self.call(tune + method(0, 10, 40, b"\x01/\0\0")) == (10, 41)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stream.close()
        self.socket.close()

    def read(self):
        """The class and method ids of the next method, or None once the broker has hung up."""
        with contextlib.suppress(ConnectionResetError):
            while start := self.stream.read(7):
                kind, _, size = struct.unpack(">BHI", start)
                payload = self.stream.read(size + 1)
                if kind == 1:
                    return struct.unpack(">HH", payload[:4])
        return None

    def call(self, data):
        self.socket.sendall(data)
        return self.read()


def short(text):
    return bytes([len(text)]) + text.encode()


def answers_until_close(host, data):
    """The class and method ids that channel 1 gets when it sends `data` and closes."""
    answers = []
    with socket.create_connection((host, 5672), timeout=PATIENCE) as peer, peer.makefile("rb") as stream:
        peer.sendall(OPENING + data + method(1, 20, 40, bytes(7)))
        while answers[-1:] != [(20, 41)]:
            kind, channel, size = struct.unpack(">BHI", stream.read(7))
            payload = stream.read(size + 1)
            if (kind, channel) == (1, 1):
                answers.append(struct.unpack(">HH", payload[:4]))
    return answers[1:-1]


def first_close(host, data):
    """The channel and the reply code."""
    with socket.create_connection((host, 5672), timeout=PATIENCE) as peer, peer.makefile("rb") as stream:
        peer.sendall(data)
        while True:
            _, channel, size = struct.unpack(">BHI", stream.read(7))
            payload = stream.read(size + 1)
            if payload[:4] in (b"\0\x0a\0\x32", b"\0\x14\0\x28"):
                return channel, int.from_bytes(payload[4:6], "big")
