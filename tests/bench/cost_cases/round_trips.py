"""AMQP clients that wait for each answer. A "message" here is one whole exchange."""

import struct

from pump import consume, declare, frame, method, publish, short, table

from . import amqp_clients as amqp
from . import flow
from .measure import case

SIZE = 100
EXCLUSIVE_AUTO_DELETE = b"\x0c"
CORRELATION_AND_REPLY_TO = 0x0600
CLOSE = method(10, 50, struct.pack(">H", 200) + short("") + bytes(4), 0)


def transient(queue, body, reply_to=""):
    header = struct.pack(">HHQH", 60, 0, len(body), CORRELATION_AND_REPLY_TO) + short("1") + short(reply_to)
    return method(60, 40, b"\0\0" + short("") + short(queue) + b"\0") + frame(2, header) + frame(3, body)


def open_reply_queue(client):
    answer = client.call(method(50, 10, b"\0\0" + short("") + EXCLUSIVE_AUTO_DELETE + table({})))
    name = answer[5 : 5 + answer[4]].decode()
    client.call(consume(name, no_ack=True))
    return name


@case("rpc-shared", 3000, "a request and its reply, all through one temporary queue", is_shared=True)
@case("rpc", 1500, "a request and its reply, through a temporary queue of their own", is_shared=False)
def rpc(pair, count, is_shared):
    client, server, body = amqp.Connection(pair), amqp.Connection(pair), flow.body(SIZE)
    server.calls([declare("q"), consume("q", no_ack=True)])
    shared = open_reply_queue(client) if is_shared else None
    with pair.measured(count):
        for _ in range(count):
            name = shared or open_reply_queue(client)
            client.send(transient("q", body, reply_to=name))
            server.send(transient(name, server.take()[1]))
            assert client.take()[1] == body
            if not shared:
                client.send(method(50, 40, b"\0\0" + short(name) + b"\0"))
                while not client.read().startswith(struct.pack(">HH", 50, 41)):
                    pass
    pair.expect_stored(0)


@case("connect", 2000, "connect, declare, publish with a confirm, close")
def connect(pair, count):
    publication = publish("q", flow.body(SIZE))
    with pair.measured(count):
        for _ in range(count):
            connection = amqp.Connection(pair, amqp.SELECT_CONFIRMS)
            connection.call(declare("q"))
            connection.pump(publication, 1)
            connection.call(CLOSE)
            connection.close()
    flow.drain(amqp.Consumer(pair), count)
    pair.expect_stored(0)
