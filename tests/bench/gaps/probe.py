"""Feeds the consumers' queues and reads the producers', so that each client is measured alone.

It does not use the one address. It keeps a STOMP connection to every broker, so it works whenever any of them
does. Streams, which STOMP cannot reach, go through the tandemq command. Its argument is a plan in JSON.
"""

import asyncio
import collections
import contextlib
import itertools
import json
import re
import sys
import time

STOMP_PORT = 61613
CONNECT_SECONDS = 5
RETRY_SECONDS = 0.02
UNCONFIRMED_MAX = 200
LOGIN = {"accept-version": "1.2", "host": "/", "login": "guest", "passcode": "guest"}

Delivery = collections.namedtuple("Delivery", "host copy is_marked")


def report(queue, kind, number):
    print("event", queue, kind, time.monotonic_ns(), number, flush=True)


def body_for(queue, number):
    """Celery takes tasks in the first version of its protocol, which needs no headers."""
    if queue.startswith("celery"):
        task = {"task": "note", "id": f"task-{number}", "args": [number], "kwargs": {}}
        return json.dumps(task), "application/json"
    return str(number), "text/plain"


class Arrivals:
    """Reports a message again only if it was stored twice, and not if the probe's own link made it repeat."""

    def __init__(self, marks_repeats):
        self._marks_repeats = marks_repeats
        self._deliveries = {}

    def note(self, host, headers, body):
        queue, number = headers["subscription"], int(re.search(rb"\d+", body)[0])
        copy = headers["message-id"].rpartition(",")[2]  # Artemis puts the consumer's id before it
        delivery = Delivery(host, copy, headers.get("redelivered") == "true")
        earlier = self._deliveries.setdefault((queue, number), [])
        if not earlier or self._is_another_copy(delivery, earlier):
            report(queue, "received", number)
        earlier.append(delivery)

    def _is_another_copy(self, delivery, earlier):
        if not self._marks_repeats:
            return all(other.copy != delivery.copy for other in earlier)
        # A master that wakes can still write out a first delivery, which its successor has repeated by then.
        is_overtaken = all(other.is_marked and other.host != delivery.host for other in earlier)
        return not delivery.is_marked and not is_overtaken


class Link:
    """To one broker. `unconfirmed` is None while it is not connected."""

    def __init__(self, host, queues, arrivals):
        self._host, self._queues, self._arrivals = host, queues, arrivals
        self.unconfirmed = None

    async def keep_up(self):
        while True:
            with contextlib.suppress(OSError, EOFError):
                opening = asyncio.open_connection(self._host, STOMP_PORT)
                self._reader, self._writer = await asyncio.wait_for(opening, CONNECT_SECONDS)
                with contextlib.closing(self._writer):
                    await self._converse()
            self.unconfirmed = None
            await asyncio.sleep(RETRY_SECONDS)

    def send(self, queue, number):
        body, content_type = body_for(queue, number)
        headers = {"destination": f"/queue/{queue}", "persistent": "true", "content-type": content_type}
        self._write("SEND", headers | {"receipt": f"{queue}/{number}"}, body)
        self.unconfirmed += 1

    async def _converse(self):
        self._write("CONNECT", LOGIN)
        while True:
            command, headers, body = await self._read()
            if command == "CONNECTED":
                self.unconfirmed = 0
                for queue in self._queues:
                    subscription = {"id": queue, "destination": f"/queue/{queue}", "ack": "client-individual"}
                    self._write("SUBSCRIBE", subscription)
            elif command == "RECEIPT":
                self.unconfirmed -= 1
                queue, number = headers["receipt-id"].split("/")
                report(queue, "sent", number)
            elif command == "MESSAGE":
                self._arrivals.note(self._host, headers, body)
                self._write("ACK", {"id": headers["ack"]})
            else:
                print(self._host, command, headers, body, file=sys.stderr)
                return

    def _write(self, command, headers, body=""):
        lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
        self._writer.write(f"{command}\n{lines}\n{body}\0".encode())

    async def _read(self):
        """No body here has a zero byte."""
        head, _, body = (await self._reader.readuntil(b"\0")).lstrip(b"\r\n")[:-1].partition(b"\n\n")
        command, *lines = head.decode().split("\n")
        return command, dict(line.split(":", 1) for line in reversed(lines)), body


async def feed_queues(links, queues, period):
    """A broker that has stopped answering has the most unconfirmed, and so gets no more."""
    for number in itertools.count():
        await asyncio.sleep(period)
        usable = [link for link in links if link.unconfirmed is not None]
        link = min(usable, key=lambda link: link.unconfirmed, default=None)
        if link and link.unconfirmed < UNCONFIRMED_MAX:
            for queue in queues:
                link.send(queue, number)


async def spawn(command, verb, stream, **pipes):
    program, *flags = command
    words = ["setpriv", "--pdeathsig", "KILL", program, verb, f"stream:{stream}", *flags]
    return await asyncio.create_subprocess_exec(*words, **pipes)


async def feed_stream(command, stream, period):
    """The command repeats a line until it is confirmed, or else exits, which ends the probe."""
    sender = await spawn(command, "send", stream, stdin=asyncio.subprocess.PIPE)
    for number in itertools.count():
        sender.stdin.write(b"%d\n" % number)
        await sender.stdin.drain()
        report(stream, "sent", number)
        await asyncio.sleep(period)


async def read_stream(command, stream):
    receiver = await spawn(command, "receive", stream, stdout=asyncio.subprocess.PIPE)
    while True:
        report(stream, "received", int(await receiver.stdout.readuntil()))


async def main(plan):
    period, streams = plan["period_ms"] / 1000, plan["streams"]
    fed, read = ([name for name in plan[key] if name not in streams] for key in ("fed", "read"))
    arrivals = Arrivals(plan["marks_repeats"])
    links = [Link(host, read, arrivals) for host in plan["hosts"]]
    await asyncio.gather(
        feed_queues(links, fed, period),
        *(link.keep_up() for link in links),
        *(feed_stream(plan["command"], name, period) for name in plan["fed"] if name in streams),
        *(read_stream(plan["command"], name) for name in plan["read"] if name in streams),
    )


if __name__ == "__main__":
    asyncio.run(main(json.loads(sys.argv[1])))
