"""Turns the events of a trial into figures.

An event is a line, "event QUEUE KIND NANOSECONDS VALUE", timed by the machine's monotonic clock:

    sent      the producer's call returned, or the broker confirmed the feed; the value is its number
    received  the consumer or the probe got that message
    error     the application was told of a failure; the value is its text
    exit      the application gave up, and is started again

Nobody sends a number twice.
"""

import collections
import itertools
import math

FLOWING_SECONDS = 0.5
LATE_SECONDS = 2


class History:
    """Of one queue. Times are in seconds."""

    def __init__(self):
        self.sent = {}
        self.arrived = {}  # the first time of each number
        self.repeats = []
        self.errors = []
        self.exits = []

    def add(self, kind, time, value):
        if kind == "error":
            self.errors.append((time, value))
        elif kind == "exit":
            self.exits.append(time)
        elif kind == "sent":
            self.sent[int(value)] = time
        elif int(value) in self.arrived:
            self.repeats.append(time)
        else:
            self.arrived[int(value)] = time

    def is_flowing(self, now):
        """Whether a message that was just sent has arrived."""
        return any(self.sent.get(number, 0) > now - FLOWING_SECONDS for number in self.arrived)

    def missing(self, start, end):
        return [n for n, time in self.sent.items() if start <= time <= end and n not in self.arrived]

    def figures(self, start, healed, end):
        """Of a fault from `start` until `healed`, which may be None, that was watched until `end`."""
        times = sorted(self.arrived.values())
        marks = [max((t for t in times if t <= start), default=start), *(t for t in times if start < t < end)]
        since, until = max(itertools.pairwise([*marks, end]), key=lambda pair: pair[1] - pair[0])
        healed = math.inf if healed is None else healed
        errors = [text for time, text in self.errors if start <= time <= end]
        sent_long_before = (n for n, time in self.sent.items() if time < healed - LATE_SECONDS)
        return {
            "gap": round(until - since, 3),
            "gap_began": round(since - start, 3),
            "resumed": end - marks[-1] < LATE_SECONDS,
            "waited_for_healing": since < healed - LATE_SECONDS and until > healed,
            "sent": sum(start <= time <= end for time in self.sent.values()),
            "lost": len(self.missing(marks[0] - FLOWING_SECONDS, end)),
            "late": sum(self.arrived.get(number, 0) > healed for number in sent_long_before),
            "duplicates": sum(time >= start for time in self.repeats),
            "exits": sum(start <= time <= end for time in self.exits),
            "errors": len(errors),
            "error_texts": dict(collections.Counter(errors).most_common(3)),
        }


class Ledger:
    def __init__(self, queues):
        self.histories = {queue: History() for queue in queues}
        self._offsets = {}

    def follow(self, process):
        self._offsets[process] = 0

    def update(self):
        for process, offset in self._offsets.items():
            if not process.running:
                raise RuntimeError(f"{process.log_path.stem} exited {process.code}: {process.log[-2000:]}")
            with process.output_path.open("rb") as output:
                output.seek(offset)
                lines, newline, _ = output.read().rpartition(b"\n")
            self._offsets[process] += len(lines) + len(newline)
            for line in lines.decode(errors="replace").split("\n"):
                if line.startswith("event "):
                    _, queue, kind, nanoseconds, value = line.split(" ", 4)
                    self.histories[queue].add(kind, int(nanoseconds) / 1e9, value)

    def stalled(self, now):
        self.update()
        return [queue for queue, history in self.histories.items() if not history.is_flowing(now)]

    def is_complete(self, start, end):
        self.update()
        return not any(history.missing(start, end) for history in self.histories.values())
