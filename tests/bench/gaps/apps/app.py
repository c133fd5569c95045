"""What the Python applications share: their settings, and the events of ledger.py."""

import os
import time

ADDRESS = os.environ["ADDRESS"]
PERIOD = int(os.environ["PERIOD_MS"]) / 1000
PAUSE = int(os.environ["PAUSE_MS"]) / 1000


def report(queue, kind, value):
    """In one write, since threads and processes share the file."""
    os.write(1, f"event {queue} {kind} {time.monotonic_ns()} {value}\n".encode())


def failed(queue, error):
    report(queue, "error", repr(error))
