"""Senders that fire and forget, one for each protocol, on bare sockets.

Each has a `socket`, and `fire` writes one persistent message for the queue or stream `to`.
"""

import contextlib
import select
import socket
import time
from types import SimpleNamespace

import amqp_wire
import openwire
import remoting
from harness import PATIENCE, wait_until

PERSISTENT = b"\x10\0\2"


class Amqp:
    def __init__(self, host, to, login=("guest", "guest")):
        self.to = to
        self._wire = amqp_wire.Wire(host, login=b"\0" + "\0".join(login).encode())
        self.socket = self._wire.socket
        declare = amqp_wire.method(1, 50, 10, b"\0\0" + amqp_wire.short(to) + b"\2" + amqp_wire.sized(b""))
        self._wire.call(amqp_wire.method(1, 20, 10, b"\0"))
        assert self._wire.call(declare) == (50, 11)

    def fire(self, body):
        publish = amqp_wire.method(1, 60, 40, b"\0\0\0" + amqp_wire.short(self.to) + b"\0")
        self.socket.sendall(publish + amqp_wire.header(len(body), PERSISTENT) + amqp_wire.frame(3, 1, body))

    def close(self):
        self._wire.__exit__()


class Stomp:
    def __init__(self, host, to, login=("guest", "guest")):
        self.to = to
        self.socket = socket.create_connection((host, 61613), PATIENCE)
        self.socket.sendall(
            "CONNECT\naccept-version:1.2\nlogin:{}\npasscode:{}\n\n\0".format(*login).encode()
        )
        assert self.socket.recv(4096).startswith(b"CONNECTED")

    def fire(self, body):
        self.socket.sendall(
            b"SEND\ndestination:/queue/%s\npersistent:true\n\n%s\0" % (self.to.encode(), body)
        )

    def close(self):
        self.socket.close()


class OpenWire:
    def __init__(self, host, to, login=None):
        self.to = to
        name = f"careless-{time.monotonic_ns()}"
        self._client = openwire.Client(SimpleNamespace(host=host), name, login=login)
        self.socket = self._client.socket

    def fire(self, body):
        self._client.send(body, wait=False, to=self.to)

    def close(self):
        self._client.close()


class RocketMq:
    def __init__(self, host, to, login=None):
        self.to = to
        self._connection = remoting.Connection(host, key=login)
        self.socket = self._connection.socket
        self._connection.call(remoting.MAX_OFFSET, topic=to, queueId=0)

    def fire(self, body):
        self._connection.post_send(body, topic=self.to, one_way=True)

    def close(self):
        self._connection.close()


SENDERS = {"amqp": Amqp, "stomp": Stomp, "openwire": OpenWire, "rocketmq": RocketMq}


def has_ended(sender):
    """Reads what has come, as a client's library does beside its sends."""
    with contextlib.suppress(ConnectionError):
        while select.select([sender.socket], [], [], 0)[0]:
            if not sender.socket.recv(1 << 16):
                return True
        return False
    return True


def take_exactly(cluster, protocol, count, to):
    """Waits for so many messages, and fails if there are more."""
    if protocol != "rocketmq":
        got = cluster.receive(count, queue=to)
        cluster.expect_exactly([], queue=to)
        return got
    found = []
    connection = remoting.Connection(cluster.wait_for_master().host)

    def has_all():
        while bodies := connection.pull(len(found), topic=to, maxMsgNums=1000).bodies:
            found.extend(bodies)
        return len(found) >= count

    wait_until(has_all, lambda: f"{count} messages; {len(found)} have come")
    assert len(found) == count
    connection.close()
    return found
