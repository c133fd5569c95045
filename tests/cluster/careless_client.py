"""Fire-and-forget senders of the fault run, which know one broker only, until their input ends.

Usage: careless_client.py NAME HOST QUEUE
"""

import contextlib
import itertools
import os
import select
import sys
import threading
import time
import zlib

from careless import SENDERS, has_ended

SEND_PERIOD = 0.04
RETRY_PAUSE = 0.2
lock = threading.Lock()


def record(*words):
    with lock:
        os.write(1, " ".join(map(str, (time.monotonic_ns(), *words))).encode() + b"\n")


def fire_for_ever(name, kind, host, queue):
    """It stays with a silent broker, so that a frozen master wakes to a full socket."""
    bodies = (f"{name}:{number}" for number in itertools.count(1))
    while True:
        time.sleep(RETRY_PAUSE)
        # The last two are how a bare client's handshake breaks off.
        failures = contextlib.suppress(OSError, AssertionError, AttributeError)
        with failures, contextlib.closing(kind(host, queue)) as sender:
            while not has_ended(sender):
                body = next(bodies)
                record("send", body, queue, body, zlib.adler32(body.encode()))
                sender.fire(body.encode())
                record("end", body, "fired")
                time.sleep(SEND_PERIOD)


if __name__ == "__main__":
    name, host, queue = sys.argv[1:]
    for protocol in ("amqp", "stomp", "openwire"):
        arguments = (f"{name}-{protocol}", SENDERS[protocol], host, queue)
        threading.Thread(target=fire_for_ever, args=arguments, daemon=True).start()
    select.select([0], [], [])
    lock.acquire()
    os._exit(0)
