"""OpenWire on a bare socket, version 12, for saying what the stock client would not, or not on cue."""

import io
import socket
import struct
import time
from collections import deque
from types import SimpleNamespace

from harness import PATIENCE

PORT = 61616
NULL = b"\0"
KEEP_ALIVE, ERROR, CONTROL, PRODUCER_ACK, DISPATCH, RESPONSE, EXCEPTION, VOTE = 10, 16, 18, 19, 21, 30, 31, 34
BEGIN, PREPARE, COMMIT_AT_ONCE, COMMIT, ROLLBACK, END = 0, 1, 2, 3, 4, 7
DELIVERED, POISON, STANDARD, REDELIVERED, INDIVIDUAL = range(5)


def string(text):
    data = text if isinstance(text, bytes) else text.encode()
    return struct.pack(">BH", 1, len(data)) + data


def array(data):
    return struct.pack(">BI", 1, len(data)) + data


def nested(kind, *fields):
    return bytes([1, kind]) + b"".join(fields)


def long(*numbers):
    return struct.pack(f">{len(numbers)}q", *numbers)


def integer(number):
    return struct.pack(">i", number)


def frame(data):
    return integer(len(data)) + data


def queue(name):
    return nested(100, string(name))


def xid(name):
    return nested(112, integer(1), array(name.encode()), array(b"branch"))


def greeting(version=12):
    return frame(b"\1ActiveMQ" + integer(version) + NULL)


class Fields(io.BytesIO):
    def number(self, size):
        return int.from_bytes(self.read(size), "big", signed=True)

    def bytes(self, size_size=2):
        return self.read(self.number(size_size)) if self.number(1) else None

    def object(self, longs=0):
        """A null, or an id or a destination with that many numbers behind its string."""
        if self.number(1):
            self.read(1), self.bytes(), self.read(8 * longs)


def _read_dispatch(fields, command):
    fields.object(2), fields.object()
    if fields.number(1):
        fields.read(6), fields.object(2), fields.object(), fields.read(1), fields.object()
        fields.read(2), fields.bytes(), fields.object(2), fields.read(8)
        command.tag = fields.number(8)
        fields.read(1), fields.bytes(), fields.read(4), fields.bytes(), fields.read(10), fields.object()
        fields.read(8), fields.bytes()
        command.body = fields.bytes(4)


def _decode(data):
    fields = Fields(data[6:])
    command = SimpleNamespace(type=data[0], data=data, request=None, exception=None, text="")
    if command.type in (RESPONSE, EXCEPTION, VOTE):
        command.request = fields.number(4)
    if command.type in (EXCEPTION, ERROR):
        fields.read(1)
        command.exception, command.text = fields.bytes().decode(), fields.bytes().decode(errors="replace")
    if command.type == DISPATCH:
        _read_dispatch(fields, command)
    return command


class Wire:
    """A connection that has said nothing yet."""

    def __init__(self, host, port=PORT):
        self.socket = socket.create_connection((host, port), PATIENCE)
        self._file = self.socket.makefile("rb")

    def read(self):
        """The next command, or None at the end."""
        try:
            size = self._file.read(4)
        except ConnectionError:
            return None
        return _decode(self._file.read(int.from_bytes(size, "big"))) if size else None

    def read_all(self):
        return list(iter(self.read, None))

    def close(self):
        self._file.close()
        self.socket.close()


class Client(Wire):
    """One connection with at most one consumer and one producer. Requests return their answers."""

    def __init__(self, broker, name="c", reconnect=False, login=None):
        super().__init__(broker.host)
        self.name = string(name)
        self.command_id = 0
        self.sent = 0
        self.unasked = deque()
        self.socket.sendall(greeting())
        credentials = string(login[1]) + string(login[0]) if login else NULL * 2
        self.succeed(
            3, nested(120, self.name), self.name, credentials, NULL * 4, bytes([reconnect, reconnect]), NULL
        )

    def write(self, kind, *fields, wait=False):
        self.command_id += 1
        self.socket.sendall(
            frame(bytes([kind]) + integer(self.command_id) + bytes([wait]) + b"".join(fields))
        )
        return self.answer(self.command_id) if wait else None

    def answer(self, request):
        while (command := self.read()).request != request:
            self.unasked.append(command)
        return command

    def succeed(self, kind, *fields):
        answer = self.write(kind, *fields, wait=True)
        assert answer.exception is None, answer.text

    def flush(self):
        self.succeed(15)

    def take(self, kind):
        deadline = time.monotonic() + PATIENCE  # keep-alives would renew the socket's own for ever
        while (command := self.unasked.popleft() if self.unasked else self.read()).type != kind:
            assert time.monotonic() < deadline, f"no command of type {kind} came"
        return command

    def open_producer(self, window):
        self.succeed(6, nested(123, self.name, long(1, 1)), NULL * 3, integer(window))

    def message(
        self, body, to="q", transaction=NULL, properties=NULL, attachment=NULL, correlation=NULL, priority=4
    ):
        """The fields of a persistent BytesMessage."""
        self.sent += 1
        producer = nested(123, self.name, long(1, 1))
        return b"".join(
            [
                *(producer, queue(to), transaction, NULL, nested(110, NULL, producer, long(self.sent, 0))),
                *(NULL * 6, correlation, b"\1", long(0), bytes([priority]), NULL, long(0), NULL),
                *(array(body), properties, attachment, NULL * 36),
            ]
        )

    def send(self, body, wait=True, **fields):
        return self.write(24, self.message(body, **fields), wait=wait)

    def subscribe(self, name="q", prefetch=100):
        consumer = nested(122, self.name, long(1, 1))
        self.succeed(5, consumer, NULL, queue(name), integer(prefetch), NULL * 18)

    def acknowledge(self, first, last, count=1, kind=STANDARD, transaction=NULL, cause=NULL):
        ids = (nested(110, NULL, NULL, long(0, each.tag)) if each else NULL for each in (first, last))
        consumer = nested(122, self.name, long(1, 1))
        return self.write(
            22, NULL, transaction, consumer, bytes([kind]), *ids, integer(count), cause, wait=True
        )

    def end_replay(self):
        """After an acknowledgement, the broker takes no new transaction for one from before a reconnect."""
        self.acknowledge(None, None, kind=DELIVERED)

    def step(self, transaction, step):
        return self.write(7, NULL, transaction, bytes([step]), wait=True)


def take_again(broker, bodies):
    """A client that has reconnected, its stale copies of the messages, and their repeats."""
    old = Client(broker)
    for body in bodies:
        old.send(body)
    old.subscribe()
    copies = [old.take(DISPATCH) for _ in bodies]
    client = Client(broker, reconnect=True)
    old.read_all()
    client.sent = old.sent
    client.subscribe()
    client.end_replay()
    return client, copies, [client.take(DISPATCH) for _ in bodies]
