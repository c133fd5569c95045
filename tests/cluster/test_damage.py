"""One broker's files are damaged while both are down."""

import os

import pytest
from harness import wait_until
from scenario import bulky
from volume import CHECKPOINT, JOURNAL, flip_a_bit, harm_line, line_unread_at_start

pytestmark = pytest.mark.parametrize("role", ["master", "slave"])

LINES = bulky(4000)
TARGET = LINES[200]


def shorten(path, offset):
    os.truncate(path, offset)


def damage_one(cluster, role, pattern, harm, *flags):
    """Harms the files at or near TARGET. Returns the damaged broker and the other, started again."""
    master, slave = cluster.start_pair(*flags).wait_for_pair()
    cluster.send(LINES[:2000])
    cluster.send(LINES[2000:])
    damaged, healthy = (master, slave) if role == "master" else (slave, master)
    for action in ("freeze", "kill"):  # frozen first, so that the record goes on naming both
        for broker in (master, slave):
            getattr(broker, action)()
    line = line_unread_at_start(damaged, LINES, TARGET) if pattern == CHECKPOINT else TARGET
    harm_line(damaged, pattern, line, harm)
    return damaged.start(), healthy


def expect_refill(cluster, damaged, healthy, rest):
    damaged.process.wait_for_log("error .*setting the data aside")
    wait_until(lambda: list(damaged.data.glob("damaged-*/*/*")), "the damaged files to be kept")
    cluster.wait_for_broker(damaged, state="in-sync")
    assert cluster.wait_for_pair() == (healthy, damaged)
    assert list(healthy.data.glob("damaged-*")) == []
    healthy.kill()
    cluster.expect_exactly(rest)


@pytest.mark.parametrize(
    ("pattern", "harm", "flags"),
    [
        pytest.param(JOURNAL, flip_a_bit, (), id="journal-flipped"),
        pytest.param(JOURNAL, shorten, (), id="journal-shortened"),
        pytest.param(CHECKPOINT, shorten, ("--memory-limit", "1MiB"), id="checkpoint-shortened"),
    ],
)
def test_damage_found_at_the_start_is_reported_kept_aside_and_refilled(cluster, role, pattern, harm, flags):
    damaged, healthy = damage_one(cluster, role, pattern, harm, *flags)
    cluster.wait_for_broker(damaged, state="stale")  # it has a head start, and must not use it
    healthy.start()
    expect_refill(cluster, damaged, healthy, LINES)


def test_a_flipped_bit_in_the_checkpoint_is_never_delivered(cluster, role):
    damaged, healthy = damage_one(cluster, role, CHECKPOINT, flip_a_bit, "--memory-limit", "1MiB")
    healthy.start()
    master, _ = cluster.wait_for_pair()
    if master is healthy and "is damaged" not in damaged.process.log:
        cluster.run("switchover")  # it fails if the scrub is quicker
        cluster.wait_for_pair()
    assert cluster.receive(1000) == LINES[:1000]
    expect_refill(cluster, damaged, healthy, LINES[1000:])
