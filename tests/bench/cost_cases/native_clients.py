"""A native producer and consumer, as flow.py describes them, for what `tandemq bench` cannot ask for."""

import itertools
import struct

from raw import Client, native, prefix

from . import flow

SEQUENCE_BASE = 1 << 21  # from here on a sequence takes four bytes, so a frame's size is known ahead
SEQUENCE_FIELD = b"\x08"
SETTLE_BATCH = 2000  # deliveries over all subscriptions


def connect(pair):
    """It never pings, so it promises a slow heartbeat."""
    return Client(pair.master, heartbeat_ms=60_000)


def framed(header, payload=b""):
    encoded = header.SerializeToString()
    return (
        prefix(native.Type.Value(type(header).__name__.upper()), len(encoded), len(payload))
        + encoded
        + payload
    )


def message(body, properties=(), name="q", **fields):
    """The bytes of a Send before its sequence, and those behind it."""
    encoded = native.Properties(items=properties).SerializeToString()
    rest = native.Send(name=name, properties_size=len(encoded), **fields).SerializeToString()
    head = prefix(native.SEND, len(SEQUENCE_FIELD) + 4 + len(rest), len(encoded) + len(body))
    return head + SEQUENCE_FIELD, rest + encoded + body


def varints(numbers):
    spread = (
        n & 0x7F | n << 1 & 0x7F00 | n << 2 & 0x7F0000 | n << 3 & 0x7F000000 | 0x808080 for n in numbers
    )
    return map(struct.Struct("<I").pack, spread)


class Producer:
    """It sends the messages in turn, over and over."""

    def __init__(self, pair, messages):
        self._client = connect(pair)
        self._heads, self._tails = map(itertools.cycle, zip(*messages, strict=True))
        self._sent = self._confirmed = 0

    def send(self, count):
        first = SEQUENCE_BASE + self._sent + 1
        parts = zip(varints(range(first, first + count)), self._heads, self._tails, strict=False)
        self._client.socket.sendall(b"".join([part for n, head, tail in parts for part in (head, n, tail)]))
        self._sent += count

    def pace(self, total):
        while self._confirmed < total:
            self._confirmed = self._client.expect(native.Confirm).sequence - SEQUENCE_BASE

    def finish(self):
        self.pace(self._sent)


class Consumer:
    """One connection with a subscription for each dictionary of fields. It decodes only what it settles."""

    def __init__(self, pair, subscriptions):
        self._client = connect(pair)
        for number, fields in enumerate(subscriptions, 1):
            self._client.write(native.Subscribe(subscription=number, prefetch=flow.PREFETCH, **fields))
            self._client.expect(native.Subscribed, code=native.OK)
        self.received = self._settled = 0
        self._rest = b""
        self._newest = {}  # a Deliver's header, by its first bytes, which hold the subscription

    def receive(self, total):
        while self.received < total:
            data = self._client.input.read1(flow.READ_SIZE)
            assert data, "the broker has hung up"
            self._count(self._rest + data)
            if self.received - self._settled >= SETTLE_BATCH:
                self.finish()

    def finish(self):
        headers = map(native.Deliver.FromString, self._newest.values())
        settles = (native.Settle(subscription=h.subscription, ids=[h.id], cumulative=True) for h in headers)
        self._client.socket.sendall(b"".join(map(framed, settles)))
        self._newest.clear()
        self._settled = self.received

    def _count(self, data):
        at, unpack, deliver = 0, struct.Struct(">BxHI").unpack_from, native.DELIVER
        while at + 8 <= len(data):
            kind, header_size, payload_size = unpack(data, at)
            if (end := at + 8 + header_size + payload_size) > len(data):
                break
            if kind == deliver:
                self._newest[data[at + 8 : at + 11]] = data[at + 8 : at + 8 + header_size]
                self.received += 1
            else:
                assert kind == native.PING, data[at:end]
            at = end
        self._rest = data[at:]
