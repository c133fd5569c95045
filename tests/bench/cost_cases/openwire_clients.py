"""An OpenWire producer and consumer, as flow.py describes them.

They use the loose encoding, as the stock client does with this broker, and ids as long as that client's.
"""

import itertools
import socket
import struct

import openwire
from openwire import NULL, integer, long, nested

from . import flow

BYTES_MESSAGE, MESSAGE_ACK = 24, 22
TAG_TO_BODY = 40  # bytes from a dispatch's broker sequence to its body, without a group or other header texts
_numbers = itertools.count(1)


def connect(pair):
    client = openwire.Client(pair.master, f"ID:benchmark-40123-1700000000000-1:{next(_numbers)}")
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


def command(kind, *fields):
    """One that wants no response."""
    return openwire.frame(bytes([kind]) + integer(0) + b"\0" + b"".join(fields))


def acknowledgement(client, kind, first, last, count, transaction=NULL):
    """`first` and `last` are broker sequences, as bytes."""
    consumer, producer = (nested(each, client.name, long(1, 1)) for each in (122, 123))
    ids = (nested(110, NULL, producer, long(1), tag) for tag in (first, last))
    return command(
        MESSAGE_ACK, openwire.queue("q"), transaction, consumer, bytes([kind]), *ids, integer(count), NULL
    )


class Producer:
    """Its sends are asynchronous, and have no window of their own."""

    def __init__(self, pair, size):
        self.client = connect(pair)
        self.client.open_producer(window=0)
        self._bodies = flow.bodies(size)
        self._sent = 0
        self._head, self._tails = self.split_at_sequence(NULL)

    def split_at_sequence(self, transaction):
        """The bytes before a message's number, which all share, and those of each message behind it."""
        placeholder = 0x0102030405060708
        parts = []
        for body in self._bodies:
            self.client.sent = placeholder - 1
            whole = command(BYTES_MESSAGE, self.client.message(body, transaction=transaction))
            parts.append(whole.split(long(placeholder), 1))
        return parts[0][0], [tail for _, tail in parts]

    def numbered(self, head, count):
        parts = [head] * (3 * count)
        parts[1::3] = map(struct.Struct(">q").pack, range(self._sent + 1, self._sent + count + 1))
        parts[2::3] = self._tails[:count]
        self._sent += count
        return b"".join(parts)

    def send(self, count):
        self.client.socket.sendall(self.numbered(self._head, count))

    def pace(self, total):
        pass

    def finish(self):
        self.client.flush()


class Consumer(flow.Consumer):
    """Of the queue q, whose bodies have `size` bytes."""

    def __init__(self, pair, size, prefetch=flow.PREFETCH):
        self.client = connect(pair)
        self.client.subscribe(prefetch=prefetch)
        self._tag_to_mark = TAG_TO_BODY + size - len(flow.MARK)
        self.first = self.last = None
        super().__init__(self.client._file)

    def note_arrivals(self):
        if self.received == self.acknowledged:
            self.first = self.tag_before(self.first_mark())
        self.last = self.tag_before(self.last_mark())

    def acknowledge(self):
        count = self.received - self.acknowledged
        self.client.socket.sendall(
            acknowledgement(self.client, openwire.STANDARD, self.first, self.last, count)
        )

    def tag_before(self, mark):
        return bytes(self.input[mark - self._tag_to_mark : mark - self._tag_to_mark + 8])
