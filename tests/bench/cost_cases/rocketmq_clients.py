"""A RocketMQ producer and consumer, as flow.py describes them, with the JSON headers of the Java client."""

import itertools
import json
import os
import socket

import remoting

from . import flow

SEND_V2 = 310
QUEUES = 4
PULL_SIZE = 32
HOLD_MS = 15_000
COMMITS_HOLDS_AND_SUBSCRIBES = 7
OPAQUE_BASE = 100_000_000  # from here on a request's number has nine digits
STORED = b'"msgId"'  # only in the answer to a send that has succeeded


def connect(pair):
    connection = remoting.Connection(pair.master.host)
    connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def request(code, fields, opaque, body=b""):
    header = {"code": code, "extFields": {name: str(value) for name, value in fields.items()}, "flag": 0}
    header |= {"language": "JAVA", "opaque": opaque, "serializeTypeCurrentRPC": "JSON", "version": 479}
    return remoting.framed(json.dumps(header, separators=(",", ":")).encode(), body)


def send_request(queue, body):
    properties = f"UNIQ_KEY\1{os.urandom(16).hex().upper()}\2WAIT\1true\2"
    fields = {
        "a": "producers",
        "b": "t",
        "c": "TBW102",
        "d": QUEUES,
        "e": queue,
        "f": 0,
        "g": 1_700_000_000_000,
    }
    fields |= {"h": 0, "i": properties, "j": 0, "k": "false", "m": "false", "n": "g"}
    return request(SEND_V2, fields, OPAQUE_BASE, body)


class Producer:
    """Asynchronous sends to the queues of the topic t in turn."""

    def __init__(self, pair, size):
        self._connection = connect(pair)
        requests = (send_request(number % QUEUES, body) for number, body in enumerate(flow.bodies(size)))
        self._halves = [each.split(b"%d" % OPAQUE_BASE + b",", 1) for each in requests]
        self._sent = self._confirmed = 0
        self._rest = b""

    def send(self, count):
        numbered = enumerate(self._halves[:count], OPAQUE_BASE + self._sent)
        self._connection.socket.sendall(
            b"".join([b"%b%d,%b" % (head, n, tail) for n, (head, tail) in numbered])
        )
        self._sent += count

    def pace(self, total):
        while self._confirmed < total:
            data = self._connection.input.read1(flow.READ_SIZE)
            assert data and b'"remark"' not in data, f"a send has failed: {data[:500]}"
            data = self._rest + data
            self._confirmed += data.count(STORED)
            self._rest = data[1 - len(STORED) :]

    def finish(self):
        self.pace(self._sent)


class Consumer:
    """It keeps one pull open on each queue, which also commits its offset there."""

    def __init__(self, pair):
        self._connection = connect(pair)
        self._opaques = itertools.count(1)
        self._queues = {}  # of each open pull
        self.received = 0
        for queue in range(QUEUES):
            self._pull(queue, 0)

    def receive(self, total):
        while self.received < total:
            answer = self._connection.read()
            assert answer and answer.code in (remoting.OK, remoting.NOTHING_NEW), answer
            self._pull(self._queues.pop(answer.opaque), answer.fields["nextBeginOffset"])
            self.received += answer.body.count(flow.MARK)

    def finish(self):
        pass

    def _pull(self, queue, offset):
        fields = {"consumerGroup": "g", "topic": "t", "queueId": queue, "queueOffset": offset, "bname": "g"}
        fields |= {"maxMsgNums": PULL_SIZE, "sysFlag": COMMITS_HOLDS_AND_SUBSCRIBES, "commitOffset": offset}
        fields |= {
            "suspendTimeoutMillis": HOLD_MS,
            "subscription": "*",
            "subVersion": 0,
            "expressionType": "TAG",
        }
        opaque = next(self._opaques)
        self._queues[opaque] = queue
        self._connection.socket.sendall(request(remoting.PULL, fields, opaque))
