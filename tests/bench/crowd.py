"""Very many native connections or queues, from one thread."""

import collections
import contextlib
import resource
import select
import threading
import time

import raw
from raw import native

HEARTBEAT_MS = 250  # what libtandemq asks for
PREFETCH = 65535
PING = raw.prefix(native.PING, 0, 0)
TICK = 0.05
QUIET_SECONDS = 3
DELIVERY_FROM = 100  # bytes in one read; pings are shorter


class Crowd:
    """Consumers of one queue that keep their heartbeats and never acknowledge."""

    def __init__(self, broker, count, queue, reads):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._reads = reads
        self._clients = {}
        self._poll = select.epoll()
        self._due = collections.defaultdict(list)  # by tick
        self._tick = 0
        self._delivered_at = time.monotonic()
        self._is_over = False
        for _ in range(count):
            self._add(raw.Client(broker, heartbeat_ms=HEARTBEAT_MS), queue)
            self._serve()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        was_whole = self._thread.is_alive()
        self._is_over = True
        self._thread.join()
        self._poll.close()
        for client in self._clients.values():
            client.close()
        assert was_whole, "the broker has closed one of the connections"

    def wait_until_quiet(self):
        while time.monotonic() - self._delivered_at < QUIET_SECONDS:
            time.sleep(TICK)

    def _add(self, client, queue):
        client.write(native.Subscribe(subscription=1, name=queue, prefetch=PREFETCH))
        client.socket.settimeout(None)
        self._tick = self._tick or int(time.monotonic() / TICK)
        self._clients[client.socket.fileno()] = client
        self._due[self._tick + 1].append(client)
        if self._reads:
            self._poll.register(client.socket, select.EPOLLIN)

    def _serve(self):
        """Returns whether more is waiting."""
        is_busy = False
        for descriptor, _ in self._poll.poll(0, len(self._clients)):
            data = self._clients[descriptor].socket.recv(1 << 17)
            assert data
            if len(data) >= DELIVERY_FROM:
                self._delivered_at, is_busy = time.monotonic(), True
        while self._tick < int(time.monotonic() / TICK):
            self._tick += 1
            for client in self._due.pop(self._tick, ()):
                client.socket.send(PING)
                self._due[self._tick + int(client.welcome.heartbeat_ms / 1000 / TICK)].append(client)
        return is_busy

    def _run(self):
        while not self._is_over:
            if not self._serve():
                time.sleep(TICK)


def queues(broker, count):
    """Adds a message to each."""
    client = raw.Client(broker)
    for number in range(1, count + 1):
        client.send(number, bytes(1024), f"queue-{number}")
    client.wait_confirmed(count)
    client.close()
    return contextlib.nullcontext()
