"""What the clients of all protocols share: bodies that can be counted unparsed, and a window of sends.

A producer has `send(count)` for up to BLOCK messages, `pace(total)`, which waits for that many confirms if
it gets any, and `finish()`, which waits until all is stored. A consumer has `receive(total)` and `finish()`.
"""

import os

MARK = b"<~mark~>"  # ends every body
BLOCK = 500  # messages that are prepared ahead, and written at once
WINDOW = 4000  # messages between the producer and the consumer
PREFETCH = 8000
TRANSACTION = 100  # sends in one
READ_SIZE = 1 << 20
KEPT_SIZE = 4096  # of earlier input, in which the header of a message that ends in this read can be found


def body(size):
    return os.urandom(size - len(MARK)) + MARK


def bodies(size):
    return [body(size) for _ in range(BLOCK)]


class Block:
    """Messages whose bytes are the same each time that they are sent."""

    def __init__(self, messages):
        self._messages = messages
        self._whole = b"".join(messages)

    def first(self, count):
        return self._whole if count == len(self._messages) else b"".join(self._messages[:count])


class Consumer:
    """Counts the marks in its input. A subclass acknowledges, once for each BLOCK of deliveries or more."""

    def __init__(self, reader):
        self.received = self.acknowledged = 0
        self.input = bytearray(KEPT_SIZE + READ_SIZE)
        self.end = KEPT_SIZE
        self._reader = reader

    def receive(self, total):
        while self.received < total:
            self.input[:KEPT_SIZE] = self.input[self.end - KEPT_SIZE : self.end]
            size = self._reader.readinto1(memoryview(self.input)[KEPT_SIZE:])
            assert size, f"the broker has hung up: {self.input[KEPT_SIZE - 200 : KEPT_SIZE]}"
            self.end = KEPT_SIZE + size
            if count := self.input.count(MARK, KEPT_SIZE - len(MARK) + 1, self.end):
                self.note_arrivals()
                self.received += count
                if self.received - self.acknowledged >= BLOCK:
                    self.settle()

    def first_mark(self):
        return self.input.index(MARK, KEPT_SIZE - len(MARK) + 1, self.end)

    def last_mark(self):
        return self.input.rindex(MARK, 0, self.end)

    def settle(self):
        if self.received > self.acknowledged:
            self.acknowledge()
            self.acknowledged = self.received

    def finish(self):
        self.settle()

    def note_arrivals(self):
        """Called while `input` has new marks, before they are counted."""

    def acknowledge(self):
        """All that is received."""


def blocks(count, size=BLOCK):
    return (min(size, count - at) for at in range(0, count, size))


def fill(producer, count):
    sent = 0
    for size in blocks(count):
        producer.pace(sent + size - WINDOW)
        producer.send(size)
        sent += size
    producer.finish()


def drain(consumer, count):
    consumer.receive(count)
    consumer.finish()
    assert consumer.received == count, f"{consumer.received} messages arrived, not {count}"


def stream(pair, count, producer, consumer, copies=1, with_checkpoint=False):
    """Measures `count` messages on their way. The consumer must get `copies` of each, and leave none."""
    with pair.measured(count, with_checkpoint):
        sent = 0
        for size in blocks(count):
            producer.pace(sent + size - WINDOW)
            consumer.receive((sent + size - WINDOW) * copies)
            producer.send(size)
            sent += size
        producer.finish()
        drain(consumer, count * copies)
    pair.expect_stored(0)
