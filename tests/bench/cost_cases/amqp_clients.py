"""An AMQP producer and consumer, as flow.py describes them."""

import socket
import struct

from harness import PATIENCE
from pump import Pump, acknowledge, consume, declare, method, prefetch, publish, short, sized, table

from . import flow

COMMIT = method(90, 20)
SELECT_CONFIRMS = method(85, 10, b"\0")
SELECT_TRANSACTIONS = method(90, 10)


class Connection(Pump):
    """With one channel, in the mode that `select` asks for."""

    def __init__(self, pair, select=None):
        self.socket = socket.create_connection((pair.master.host, 5672), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if pair.tls:
            self.socket = pair.tls.wrap_socket(self.socket, server_hostname=pair.master.host)
        self.input = self.socket.makefile("rb")
        self.sent = self.confirmed = 0
        login = sized("\0{}\0{}".format(*pair.login or ("guest", "guest")).encode())
        self.call(b"AMQP\0\0\x09\x01")
        self.call(method(10, 11, table({}) + short("PLAIN") + login + short("en_US"), 0))
        self.call(method(10, 31, struct.pack(">HIH", 1, 131072, 0), 0) + method(10, 40, b"\1/\0\0", 0))
        self.call(method(20, 10, b"\0"))
        if select:
            self.call(select)


def define(pair, *methods):
    """Such as declarations and bindings."""
    connection = Connection(pair)
    connection.calls(methods)
    connection.close()


def messages(size, queue="q"):
    return [publish(queue, body) for body in flow.bodies(size)]


class Producer:
    def __init__(self, pair, publications, confirms=True):
        self._connection = Connection(pair, SELECT_CONFIRMS if confirms else None)
        self._block = flow.Block(publications)
        self._confirms = confirms

    def send(self, count):
        self._connection.post(self._block.first(count), count)

    def pace(self, total):
        if self._confirms:
            self._connection.wait_confirmed(but=self._connection.sent - total)

    def finish(self):
        self.pace(self._connection.sent)


class Consumer(flow.Consumer):
    def __init__(self, pair, queues=("q",), auto_ack=False, prefetch_count=flow.PREFETCH, select=None):
        self.connection = Connection(pair, select)
        self.connection.call(prefetch(prefetch_count))
        self._auto_ack = auto_ack
        super().__init__(self.connection.input)
        for queue in queues:
            self.consume(queue)

    def consume(self, queue):
        self.connection.send(consume(queue, self._auto_ack))

    def acknowledge(self):
        if not self._auto_ack:
            self.connection.send(acknowledge(self.received, multiple=True))


def producer(pair, size, **options):
    """To the queue q, which it declares."""
    define(pair, declare("q"))
    return Producer(pair, messages(size), **options)
