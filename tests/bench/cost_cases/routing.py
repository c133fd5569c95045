"""Messages of 100 bytes that reach their queues by topics, exchanges or dead-lettering."""

import struct

from pump import bind, declare, method, publish

from . import amqp_clients as amqp
from . import commands, flow
from .measure import case

SIZE = 100
QUEUES = 100
COPIES = 10
DEAD_LETTERS_TO_Q = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "q"}


@case("durable-topic", 150_000, "a topic with 10 durable subscribers, native; a message is 10 deliveries")
def durable_topic(pair, count):
    commands.bench(pair, count, "--size", SIZE, "--subscribers", COPIES)


@case("exchange-fanout", 150_000, "a fan-out to 10 queues; a message is 10 deliveries")
def fan_out(pair, count):
    names = [f"q{number}" for number in range(COPIES)]
    amqp.define(pair, *map(declare, names), *(bind(name, "amq.fanout") for name in names))
    producer = amqp.Producer(pair, [publish("", body, "amq.fanout") for body in flow.bodies(SIZE)])
    flow.stream(pair, count, producer, amqp.Consumer(pair, names), copies=COPIES)


@case("exchange-headers", 300_000, "a headers exchange that picks one of 100 queues", kind="headers")
@case("exchange-topic", 500_000, "a topic exchange that picks one of 100 queues by a pattern", kind="topic")
@case("exchange-direct", 500_000, "a direct exchange that picks one of 100 queues", kind="direct")
def exchange(pair, count, kind):
    def headers(name):
        return {"tenant": name, "kind": "order"} if kind == "headers" else None

    names = [f"q{number}" for number in range(QUEUES)]
    pattern = "*.{}.#" if kind == "topic" else "orders.{}.new"
    bindings = (bind(name, f"amq.{kind}", pattern.format(name), headers(name)) for name in names)
    amqp.define(pair, *map(declare, names), *bindings)
    publications = [
        publish(f"orders.{name}.new", body, f"amq.{kind}", headers(name))
        for name, body in zip(names * (flow.BLOCK // QUEUES), flow.bodies(SIZE), strict=True)
    ]
    flow.stream(pair, count, amqp.Producer(pair, publications), amqp.Consumer(pair, names))


@case("ttl", 800_000, "a queue with a time to live that no message reaches")
def time_to_live(pair, count):
    amqp.define(pair, declare("q", {"x-message-ttl": 3_600_000}))
    flow.stream(pair, count, amqp.Producer(pair, amqp.messages(SIZE)), amqp.Consumer(pair))


@case("dead-expired", 100_000, "messages that expire after 1 ms, and are consumed as dead letters")
def expired(pair, count):
    amqp.define(pair, declare("q"), declare("first", DEAD_LETTERS_TO_Q | {"x-message-ttl": 1}))
    flow.stream(pair, count, amqp.Producer(pair, amqp.messages(SIZE, "first")), amqp.Consumer(pair))


class Rejecter(amqp.Consumer):
    """Its `receive` also waits for the dead letters of all but the last window."""

    def __init__(self, pair):
        super().__init__(pair, ["first"])
        self._dead = amqp.Consumer(pair)

    def acknowledge(self):
        self.connection.send(method(60, 120, struct.pack(">QB", self.received, 1)))

    def receive(self, total):
        super().receive(total)
        self._dead.receive(total - flow.WINDOW)

    def finish(self):
        super().finish()
        flow.drain(self._dead, self.received)


@case("dead-rejected", 200_000, "messages that are rejected in batches, and consumed as dead letters")
def rejected(pair, count):
    amqp.define(pair, declare("q"), declare("first", DEAD_LETTERS_TO_Q))
    flow.stream(pair, count, amqp.Producer(pair, amqp.messages(SIZE, "first")), Rejecter(pair))
