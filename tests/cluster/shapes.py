"""Ways to put data on a broker's disk and let most of it die, for the tests and for tests/bench/space.

A shape gets a cluster and a number of bytes, and fills the brokers with about that much. Then it yields, lets
all but a twentieth or so die, and yields how many bytes are still alive.
"""

import contextlib
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import web
from harness import Cluster, Server, wait_until
from raw import Client
from scenario import bulky

Shape = Callable[[Cluster, int], Iterator[int]]

SHAPES: dict[str, Shape] = {}
ENTRY_BYTES = 50  # of the rows that a message has beside its body; fewer than they really take
KEPT = 20  # one part in so many stays alive
WINDOW = 256


def folder_bytes(folder: Path, pattern: str = "**/*") -> int:
    total = 0
    for path in folder.glob(pattern):
        with contextlib.suppress(FileNotFoundError):  # a running broker removes files
            total += path.stat().st_blocks * 512
    return total


def checkpoint_bytes(broker: Server) -> int:
    return folder_bytes(broker.data, "data-*/checkpoint/*.sst")


def shape(function: Shape) -> Shape:
    SHAPES[function.__name__.replace("_", "-")] = function
    return function


def consume(cluster: Cluster, source: str, count: int, *flags: str) -> None:
    cluster.run("receive", source, "--count", count, *flags, stdout=subprocess.DEVNULL).succeed()


def drained(cluster: Cluster, queue: str, count: int, size: int, *flags: str) -> Iterator[int]:
    cluster.send(bulky(count, size), *flags, queue=queue)
    yield 0
    consume(cluster, f"queue:{queue}", count - count // KEPT)
    yield count // KEPT * (size + ENTRY_BYTES)


@shape
def small_bodies(cluster: Cluster, total: int) -> Iterator[int]:
    return drained(cluster, "small", total // 100, 16)


@shape
def small_bodies_with_a_time_to_live(cluster: Cluster, total: int) -> Iterator[int]:
    return drained(cluster, "timed", total // 200, 16, "--ttl", "24h")


@shape
def large_bodies(cluster: Cluster, total: int) -> Iterator[int]:
    return drained(cluster, "large", 2 * KEPT, total // (2 * KEPT))


@shape
def interleaved_queues(cluster: Cluster, total: int) -> Iterator[int]:
    """A queue is purged whose rows lie between those of another."""
    lines = bulky(total // 2000, 2000)
    client = Client(cluster.wait_for_master())
    for number, line in enumerate(lines, 1):
        client.send(number, line, name="purged" if number % KEPT else "between")
        if number % WINDOW == 0 or number == len(lines):
            client.wait_confirmed(number)
    client.close()
    yield 0
    cluster.run("purge", "queue:purged", "--yes").succeed()
    yield len(lines) // KEPT * (2000 + ENTRY_BYTES)


@shape
def shared_payloads(cluster: Cluster, total: int) -> Iterator[int]:
    names = [str(number) for number in range(8)]
    count = total // 8000
    for name in names:
        consume(cluster, "topic:shared", 0, "--durable", name)
    cluster.send(bulky(count, 8000), to="topic:shared")
    yield 0
    for name in names:
        consume(cluster, "topic:shared", count - count // KEPT, "--durable", name)
    yield count // KEPT * (8000 + len(names) * ENTRY_BYTES)


@shape
def expired(cluster: Cluster, total: int) -> Iterator[int]:
    master = cluster.wait_for_master()
    cluster.send(bulky(total // 1000), "--non-persistent", "--ttl", "2s", queue="brief")
    yield 0
    wait_until(lambda: web.destinations(master)["queue:brief"]["waiting"] == 0, "the messages to expire")
    yield 0


@shape
def trimmed_stream(cluster: Cluster, total: int) -> Iterator[int]:
    cluster.run("create", "stream:trimmed", "--partitions", 4).succeed()
    cluster.send(bulky(total // 1000), to="stream:trimmed")
    yield 0
    cluster.run("create", "stream:trimmed", "--keep-size", total // KEPT).succeed()
    yield total // KEPT


@shape
def deleted_queue(cluster: Cluster, total: int) -> Iterator[int]:
    cluster.send(bulky(total // 1000), queue="deleted")
    yield 0
    cluster.run("delete", "queue:deleted", "--yes").succeed()
    yield 0
