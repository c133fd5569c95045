"""A producer that commits 100 sends of 1 KiB at a time and waits for each commit, and a plain consumer."""

import openwire as wire
from pump import declare
from raw import native as protocol

from . import amqp_clients as amqp
from . import flow
from . import native_clients as native
from . import openwire_clients as openwire
from .measure import case

SIZE = 1024
TRANSACTION_INFO, LOCAL_TRANSACTION_ID = 7, 111


class Producer:
    """`commit(number, count)` carries out one whole transaction."""

    def __init__(self, commit):
        self._commit = commit
        self._commits = 0

    def send(self, count):
        for size in flow.blocks(count, flow.TRANSACTION):
            self._commits += 1
            self._commit(self._commits, size)

    def pace(self, total):
        pass

    def finish(self):
        pass


@case("transactions-native", 200_000, "native transactions of 100 sends")
def over_native(pair, count):
    client, header = native.connect(pair), protocol.Send(name="q", transacted=True)
    sends = [native.framed(header, body) for body in flow.bodies(SIZE)]

    def commit(number, size):
        client.socket.sendall(b"".join(sends[:size]))
        assert client.call(protocol.Commit, sequence=number) == protocol.OK

    flow.stream(pair, count, Producer(commit), native.Consumer(pair, [{"name": "q"}]))


@case("transactions-amqp", 200_000, "AMQP transactions of 100 sends")
def over_amqp(pair, count):
    connection, publications = amqp.Connection(pair, amqp.SELECT_TRANSACTIONS), amqp.messages(SIZE)
    connection.call(declare("q"))
    producer = Producer(lambda _, size: connection.call(b"".join([*publications[:size], amqp.COMMIT])))
    flow.stream(pair, count, producer, amqp.Consumer(pair))


@case("transactions-openwire", 150_000, "OpenWire transactions of 100 sends")
def over_openwire(pair, count):
    sender = openwire.Producer(pair, SIZE)
    client = sender.client

    def identity(number):
        return wire.nested(LOCAL_TRANSACTION_ID, wire.long(number), wire.nested(120, client.name))

    head, _ = sender.split_at_sequence(identity(0))

    def commit(number, size):
        begin = openwire.command(TRANSACTION_INFO, wire.NULL, identity(number), bytes([wire.BEGIN]))
        client.socket.sendall(begin + sender.numbered(head.replace(identity(0), identity(number)), size))
        client.succeed(TRANSACTION_INFO, wire.NULL, identity(number), bytes([wire.COMMIT_AT_ONCE]))

    flow.stream(pair, count, Producer(commit), openwire.Consumer(pair, SIZE))
