"""A consumer holds all messages, and then acknowledges each by itself. Only that is measured."""

import random

import openwire as wire
from pump import acknowledge

from . import amqp_clients as amqp
from . import flow
from . import openwire_clients as openwire
from .measure import case

SIZE = 16


def ordered(frames, is_random):
    if is_random:
        random.Random(1).shuffle(frames)
    return b"".join(frames)


class TagCollector(openwire.Consumer):
    def __init__(self, pair, count):
        super().__init__(pair, SIZE, prefetch=count)
        self.tags = []

    def note_arrivals(self):
        mark = self.first_mark()
        while mark >= 0:
            self.tags.append(self.tag_before(mark))
            mark = self.input.find(flow.MARK, mark + 1, self.end)

    def acknowledge(self):
        pass


@case(
    "acks-amqp-random", 40_000, "single AMQP acknowledgements of all that is held, at random", is_random=True
)
@case("acks-amqp-ordered", 40_000, "the same, oldest first", is_random=False)
def over_amqp(pair, count, is_random):
    flow.fill(amqp.producer(pair, SIZE), count)
    consumer = amqp.Consumer(pair, prefetch_count=0)
    consumer.acknowledge = lambda: None
    flow.drain(consumer, count)
    frames = ordered([acknowledge(tag + 1) for tag in range(count)], is_random)
    pair.wait_for_checkpoint()
    with pair.measured(count, with_checkpoint=True):
        consumer.connection.send(frames)
        consumer.connection.depth("q")
    pair.expect_stored(0)


@case("acks-openwire-random", 40_000, "OpenWire's individual acknowledgements, at random", is_random=True)
@case("acks-openwire-ordered", 40_000, "the same, oldest first", is_random=False)
def over_openwire(pair, count, is_random):
    flow.fill(openwire.Producer(pair, SIZE), count)
    consumer = TagCollector(pair, count)
    flow.drain(consumer, count)
    client = consumer.client
    frames = ordered(
        [openwire.acknowledgement(client, wire.INDIVIDUAL, t, t, 1) for t in consumer.tags], is_random
    )
    pair.wait_for_checkpoint()
    with pair.measured(count, with_checkpoint=True):
        client.socket.sendall(frames)
        client.flush()
    pair.expect_stored(0)
