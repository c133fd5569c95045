"""An AMQP or STOMP client of the fault run. It tries the brokers in turn until its input ends.

Each connection lives in a child process, which an alarm ends when the broker is silent for too long.
Usage: listing_client.py NAME HOST,HOST amqp|stomp produce QUEUE
       listing_client.py NAME HOST,HOST amqp|stomp transact QUEUE QUEUE
"""

import contextlib
import itertools
import logging
import multiprocessing.sharedctypes
import os
import queue
import select
import signal
import sys
import time
import zlib

import pika
import stomp
from history import NO_ID
from stomper import Stomper

ANSWER_TIMEOUT = 1
SEND_PERIOD = 0.02
RETRY_PAUSE = 0.05
IDLE_WAIT = 0.2
TRANSACTION_SIZE = 3
PREFETCH = 10


class RefusedError(Exception):
    pass


def record(*words):
    os.write(1, " ".join(map(str, (time.monotonic_ns(), *words))).encode() + b"\n")


def goes_on(pause):
    stop_the_alarm()
    return not select.select([0], [], [], pause)[0]


def stop_the_alarm():
    signal.setitimer(signal.ITIMER_REAL, 0)


def expect_an_answer():
    signal.setitimer(signal.ITIMER_REAL, ANSWER_TIMEOUT)


class Amqp:
    def __init__(self, host, queues, transacted):
        self.channel = pika.BlockingConnection(pika.ConnectionParameters(host)).channel()
        for name in queues:
            self.channel.queue_declare(name, durable=True)
        self.channel.tx_select() if transacted else self.channel.confirm_delivery()

    def send(self, to, body, headers):
        self.channel.basic_publish("", to, body, pika.BasicProperties(delivery_mode=2, headers=headers))

    def subscribe(self, source):
        self.channel.basic_qos(prefetch_count=PREFETCH)
        self.deliveries = self.channel.consume(source, inactivity_timeout=IDLE_WAIT)

    def receive(self):
        """The body, whether it is marked, and what `ack` takes; or None."""
        method, _, body = next(self.deliveries)
        return method and (body, method.redelivered, method.delivery_tag)

    def begin(self):
        pass

    def ack(self, tag):
        self.channel.basic_ack(tag)

    def commit(self):
        self.channel.tx_commit()


class Stomp:
    def __init__(self, host, _queues, transacted):
        self.stomper = Stomper(host, reconnect_attempts_max=1, reconnect_sleep_initial=0)
        self.transaction = {"transaction": "t"} if transacted else {}

    def _call(self, command, headers, body=b""):
        if self.stomper.attempt(command, headers, body).cmd != "RECEIPT":
            raise RefusedError

    def send(self, to, body, headers):
        self._call(
            "SEND", {"destination": f"/queue/{to}", "persistent": "true"} | self.transaction | headers, body
        )

    def subscribe(self, source):
        headers = {"id": "s", "ack": "client-individual", "activemq.prefetchSize": PREFETCH}
        self._call("SUBSCRIBE", {"destination": f"/queue/{source}"} | headers)

    def receive(self):
        with contextlib.suppress(queue.Empty):
            frame = self.stomper.messages.get(timeout=IDLE_WAIT)
            return frame.body, "redelivered" in frame.headers, frame.headers["ack"]
        return None

    def begin(self):
        self._call("BEGIN", self.transaction)

    def ack(self, id):
        self._call("ACK", {"id": id} | self.transaction)

    def commit(self):
        self._call("COMMIT", self.transaction)


class Client:
    def __init__(self, name):
        self.name = name
        # They outlive the children. An alarm never comes between a record and the change that goes with it.
        self.number = multiprocessing.sharedctypes.RawValue("q", 0)
        self.is_unfinished = multiprocessing.sharedctypes.RawValue("b", False)

    def _start(self):
        stop_the_alarm()
        self.number.value += 1
        self.is_unfinished.value = True
        return self.number.value

    def _finish(self, outcome):
        stop_the_alarm()
        self.is_unfinished.value = False
        record("end", self.number.value, outcome)

    def produce(self, peer, to):
        """A send without an answer is repeated under its id, on as many connections as it takes."""
        while goes_on(SEND_PERIOD):
            is_new = not self.is_unfinished.value
            body = f"{self.name}:{self._start() if is_new else self.number.value}"
            if is_new:
                record("send", self.number.value, to, body, zlib.adler32(body.encode()))
            expect_an_answer()
            peer.send(to, body.encode(), {"x-deduplication-id": body})
            self._finish("ok")

    def transact(self, peer, source, to):
        record("subscribe", source)
        peer.subscribe(source)
        while goes_on(0):
            number = self._start()
            record("begin", number)
            expect_an_answer()
            peer.begin()
            for step in range(TRANSACTION_SIZE):
                expect_an_answer()
                if delivery := peer.receive():
                    self._forward(peer, source, delivery, to, f"{self.name}:{number}-{step}")
            self.is_unfinished.value = False  # from here on its outcome may be unknown
            expect_an_answer()
            peer.commit()
            self._finish("ok")

    def _forward(self, peer, source, delivery, to, name):
        body, is_marked, handle = delivery
        received = body.split()[0].decode()
        record("receive", source, received, zlib.adler32(body), NO_ID, "redelivered" if is_marked else "new")
        record("ack", self.number.value, received)
        peer.ack(handle)
        record("send", self.number.value, to, name, zlib.adler32(name.encode()))
        peer.send(to, name.encode(), {})

    def run(self, hosts, protocol, role, queues):
        for host in itertools.cycle(hosts):
            if not goes_on(RETRY_PAUSE):
                return
            child = multiprocessing.get_context("fork").Process(
                target=self._connect, args=(host, protocol, role, queues)
            )
            child.start()
            child.join()
            assert child.exitcode in (0, -signal.SIGALRM)
            if role == "transact" and self.is_unfinished.value:
                self._finish("failed")

    def _connect(self, host, protocol, role, queues):
        with contextlib.suppress(
            pika.exceptions.AMQPError, stomp.exception.StompException, RefusedError, OSError
        ):
            expect_an_answer()
            getattr(self, role)(protocol(host, queues, role == "transact"), *queues)


if __name__ == "__main__":
    logging.disable()
    name, hosts, protocol, role, *queues = sys.argv[1:]
    Client(name).run(hosts.split(","), {"amqp": Amqp, "stomp": Stomp}[protocol], role, queues)
