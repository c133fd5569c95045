"""An AMQP client of prepared bytes, which is fast enough to keep a broker busy."""

import socket
import struct

from harness import PATIENCE

BODY_FRAME = 131064


def frame(kind, payload, channel=1):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


def method(class_id, method_id, arguments=b"", channel=1):
    return frame(1, struct.pack(">HH", class_id, method_id) + arguments, channel)


def short(text):
    return bytes([len(text)]) + text.encode()


def sized(data):
    return struct.pack(">I", len(data)) + data


def table(fields):
    def encode(value):
        if isinstance(value, list):
            return b"A" + sized(b"".join(map(encode, value)))
        return b"l" + struct.pack(">q", value) if isinstance(value, int) else b"S" + sized(value.encode())

    return sized(b"".join(short(name) + encode(value) for name, value in (fields or {}).items()))


def declare(queue, arguments=None, passive=False):
    return method(50, 10, b"\0\0" + short(queue) + (b"\1" if passive else b"\2") + table(arguments))


def bind(queue, exchange, key="", arguments=None):
    return method(50, 20, b"\0\0" + short(queue) + short(exchange) + short(key) + b"\0" + table(arguments))


def unbind(queue, exchange, arguments):
    return method(50, 50, b"\0\0" + short(queue) + short(exchange) + short("") + table(arguments))


def purge(queue):
    return method(50, 30, b"\0\0" + short(queue) + b"\0")


def prefetch(count):
    return method(60, 10, struct.pack(">IHB", 0, count, 0))


def consume(queue, no_ack=False):
    return method(60, 20, b"\0\0" + short(queue) + short("") + bytes([2 * no_ack]) + table({}))


def acknowledge(tag, multiple=False):
    return method(60, 80, struct.pack(">QB", tag, multiple))


def publish(key, body, exchange="", headers=None):
    """A persistent message."""
    properties = b"\x30\0" + table(headers) if headers else b"\x10\0"
    return b"".join(
        [
            method(60, 40, b"\0\0" + short(exchange) + short(key) + b"\0"),
            frame(2, struct.pack(">HHQ", 60, 0, len(body)) + properties + b"\2"),
            *(frame(3, body[at : at + BODY_FRAME]) for at in range(0, len(body), BODY_FRAME)),
        ]
    )


class Pump:
    """One connection with one channel, in confirm mode."""

    def __init__(self, broker, frame_max=131072):
        self.socket = socket.create_connection((broker.host, 5672), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        self.sent = self.confirmed = 0
        self.call(b"AMQP\0\0\x09\x01")
        self.call(method(10, 11, table({}) + short("PLAIN") + sized(b"\0guest\0guest") + short("en_US"), 0))
        tune = method(10, 31, struct.pack(">HIH", 1, frame_max, 0), 0)
        self.call(tune + method(10, 40, short("/") + b"\0\0", 0))
        self.calls([method(20, 10, b"\0"), method(85, 10, b"\0")])

    def close(self):
        self.input.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def read(self):
        """The payload of the next frame."""
        start = self.input.read(7)
        assert start, "the broker has closed the connection"
        payload = self.input.read(int.from_bytes(start[3:], "big") + 1)
        assert payload[-1] == 0xCE
        assert start[0] != 1 or payload[:4] not in (b"\0\x0a\0\x32", b"\0\x14\0\x28"), payload
        return payload[:-1]

    def call(self, data):
        self.send(data)
        return self.read()

    def calls(self, frames):
        frames = list(frames)
        for at in range(0, len(frames), 500):
            self.send(b"".join(frames[at : at + 500]))
            for _ in frames[at : at + 500]:
                self.read()

    def depth(self, queue):
        return struct.unpack(">II", self.call(declare(queue, passive=True))[-8:])[0]

    def post(self, publications, count):
        self.send(publications)
        self.sent += count

    def wait_confirmed(self, but=0):
        while self.confirmed < self.sent - but:
            answer = self.read()
            assert answer[:4] == b"\0\x3c\0\x50", answer
            self.confirmed = struct.unpack_from(">Q", answer, 4)[0]

    def pump(self, make, count, window=2000):
        """`make` is a publication, or a function of its number."""
        step = max(window // 4, 1)
        for at in range(0, count, step):
            numbers = range(at, min(at + step, count))
            self.wait_confirmed(but=window - len(numbers))
            data = make * len(numbers) if isinstance(make, bytes) else b"".join(map(make, numbers))
            self.post(data, len(numbers))
        self.wait_confirmed()

    def take(self):
        """The tag and the body of the next delivery."""
        while (delivery := self.read())[:4] != b"\0\x3c\0\x3c":
            pass
        left, parts = struct.unpack_from(">Q", self.read(), 4)[0], []
        while left > 0:
            parts.append(self.read())
            left -= len(parts[-1])
        return struct.unpack_from(">Q", delivery, 5 + delivery[4])[0], b"".join(parts)
