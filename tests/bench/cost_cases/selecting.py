"""Many native consumers, of which one gets each message of 100 bytes."""

import random

from raw import native as protocol

from . import flow
from . import native_clients as native
from .measure import case

SIZE = 100
CONSUMERS = 200


@case("selectors-topic", 100_000, "200 subscribers, each with its own equality selector", kind=protocol.TOPIC)
@case("selectors-queue", 100_000, "200 consumers, each with its own equality selector", kind=protocol.QUEUE)
def selectors(pair, count, kind):
    numbers = range(CONSUMERS)
    consumer = native.Consumer(pair, [{"kind": kind, "name": "q", "selector": f"n = {n}"} for n in numbers])
    picks = random.Random(1).choices(numbers, k=5000)  # in turn, each would suit the first consumer asked
    messages = [native.message(flow.body(SIZE), [{"name": "n", "integer": n}], kind=kind) for n in picks]
    flow.stream(pair, count, native.Producer(pair, messages), consumer)


@case("groups", 600_000, "1,000 message groups over 10 consumers")
def groups(pair, count):
    messages = [
        native.message(flow.body(SIZE), [{"name": "JMSXGroupID", "text": f"g{n}"}]) for n in range(1000)
    ]
    flow.stream(pair, count, native.Producer(pair, messages), native.Consumer(pair, [{"name": "q"}] * 10))
