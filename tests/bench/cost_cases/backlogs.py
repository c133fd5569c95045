"""Messages of 1 KiB that wait in the checkpoint before they are delivered."""

import random
import time

from pump import declare, publish

from . import amqp_clients as amqp
from . import flow
from . import native_clients as native
from .measure import CHECKPOINT_PERIOD_SECONDS, case

SIZE = 1024
DUE_PER_SECOND = 100_000
FILLED_PER_SECOND = 40_000  # at the least
DELAYS = 20_011  # different ones


def store(pair, producer, count):
    flow.fill(producer, count)
    pair.expect_stored(count)
    pair.wait_for_checkpoint()


@case("backlog-fill", 300_000, "filling one queue over AMQP, with the checkpoints")
def fill(pair, count):
    producer = amqp.producer(pair, SIZE)
    with pair.measured(count, with_checkpoint=True):
        flow.fill(producer, count)
    pair.expect_stored(count)


@case("backlog-100", 200_000, "draining 100 queues that were filled in turn, one after the other", queues=100)
@case("backlog-1", 200_000, "draining one queue over AMQP, with the checkpoints", queues=1)
def drain(pair, count, queues):
    names = [f"q{number}" for number in range(queues)]
    amqp.define(pair, *map(declare, names))
    publications = [publish(names[number % queues], body) for number, body in enumerate(flow.bodies(SIZE))]
    store(pair, amqp.Producer(pair, publications), count)
    consumer = amqp.Consumer(pair, queues=[])
    with pair.measured(count, with_checkpoint=True):
        for number, name in enumerate(names):
            consumer.consume(name)
            flow.drain(consumer, consumer.received + len(range(number, count, queues)))
    pair.expect_stored(0)


@case("priorities", 100_000, "draining a queue that was filled with 10 priorities in turn, native")
def priorities(pair, count):
    messages = [native.message(body, priority=n % 10 - 4) for n, body in enumerate(flow.bodies(SIZE))]
    store(pair, native.Producer(pair, messages), count)
    with pair.measured(count, with_checkpoint=True):
        flow.drain(native.Consumer(pair, [{"name": "q"}]), count)
    pair.expect_stored(0)


@case("delayed-random", 100_000, "delayed messages that fall due at random, under 100,000 a second", spread=1)
@case("delayed-ordered", 100_000, "delayed messages that fall due as they were sent, and as fast", spread=0)
def delayed(pair, count, spread):
    lead_seconds = (
        1 + count / FILLED_PER_SECOND + (CHECKPOINT_PERIOD_SECONDS + 1) * pair.waits_for_checkpoints
    )
    chooser = random.Random(1)
    delays = (
        lead_seconds + chooser.random() * spread * count / DUE_PER_SECOND for _ in range(min(count, DELAYS))
    )
    producer = native.Producer(
        pair, [native.message(flow.body(SIZE), delay_ms=int(s * 1000)) for s in delays]
    )
    first_due = time.monotonic() + lead_seconds
    store(pair, producer, count)
    assert time.monotonic() < first_due, "messages fell due before all were stored"
    with pair.measured(count, with_checkpoint=True, not_before=first_due):
        flow.drain(native.Consumer(pair, [{"name": "q"}]), count)
    pair.expect_stored(0)
