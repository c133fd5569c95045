"""Disk use follows what is alive, and writes follow the work done."""

import os

import pytest
import web
from harness import wait_until
from raw import Client, native
from scenario import bulky
from shapes import SHAPES, checkpoint_bytes, folder_bytes
from volume import CHECKPOINT, MIB

RESERVE = 4 * MIB
FLAGS = ("--disk-reserve", RESERVE, "--memory-limit", "4MiB", "--segment-size", "512KiB")
TOGETHER = [pytest.param(list(SHAPES), 4 * MIB, id="together")]
APART = [pytest.param([name], 32 * MIB, id=name) for name in SHAPES]


@pytest.mark.parametrize(("names", "total"), TOGETHER + APART * (os.environ.get("TANDEMQ_FULL") == "1"))
def test_both_checkpoints_shrink_to_twice_what_is_alive(cluster, names, total):
    pair = cluster.start_pair(*FLAGS, nameservers=1).wait_for_pair()
    runs = [SHAPES[name](cluster, total) for name in names]
    for run in runs:
        next(run)
    assert all(checkpoint_bytes(broker) > len(runs) * total // 2 for broker in pair)
    most = 2 * sum(next(run) for run in runs) + RESERVE // 8
    assert most < total, "any one shape whose space stayed would show"
    wait_until(
        lambda: all(checkpoint_bytes(broker) <= most for broker in pair),
        lambda: f"{[checkpoint_bytes(broker) for broker in pair]} bytes to become {most}",
    )
    for broker in pair:
        assert web.api(broker, "GET", "status")["failed_compactions"] == 0
        assert web.metric(broker, "scrub_findings_total") == 0


def checkpoint_at_rest(broker):
    """Its files, unless a compaction is under way."""
    files = set(broker.data.glob(CHECKPOINT))
    return broker.process.is_asleep() and files == set(broker.data.glob(CHECKPOINT)) and files


def test_a_trickle_of_acknowledgements_rewrites_no_backlog(cluster):
    """Every acknowledgement has a stripe of its own, so the short segments bring many checkpoints."""
    broker = cluster.start_lone(
        "--disk-reserve", RESERVE, "--memory-limit", "4MiB", "--segment-size", "64KiB"
    )
    cluster.send(bulky(60_000, 16), "--ttl", "24h", "--key", "a long key " * 8)
    client = Client(broker)
    client.subscribe(prefetch=1)
    backlog = wait_until(lambda: checkpoint_at_rest(broker), "the compactions that the sends have caused")
    size = checkpoint_bytes(broker)
    written = {}
    for _ in range(20):
        for _ in range(64):
            [(delivery, _)] = client.take(1)
            client.write(native.Settle(subscription=1, ids=[delivery.id]))
        for path in set(broker.data.glob(CHECKPOINT)) - backlog:
            written[path] = max(written.get(path, 0), folder_bytes(path.parent, path.name))
    assert len(written) >= 10, "checkpoints should have been written"
    assert sum(written.values()) < size // 2
