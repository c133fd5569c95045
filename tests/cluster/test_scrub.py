"""Damage that nobody reads is found in the background, and repaired where that is safe."""

import os

import pytest
import web
from harness import wait_until
from scenario import bulky
from volume import CHECKPOINT, JOURNAL, flip_a_bit, harm_line, line_unread_at_start, places_of

SMALL = ("--memory-limit", "1MiB", "--segment-size", "512KiB", "--disk-reserve", "8MiB")
FLAGS = (*SMALL, "--register-interval", "500ms")
LINES = bulky(4000)
EARLY, LATE = LINES[1200], LINES[2600]
only_in_full_runs = pytest.mark.skipif(
    os.environ.get("TANDEMQ_FULL") != "1", reason="it waits out the scrub's rest; set TANDEMQ_FULL=1"
)


def scrub_of(broker):
    return web.api(broker, "GET", "status")["scrub"]


def wait_for_scrub(cluster, broker, condition):
    """Returns the scrub as `tandemq status` shows it."""

    def find(status):
        entries = (entry for group in status["groups"] for entry in group["brokers"])
        scrubs = [entry["scrub"] for entry in entries if entry["host"] == broker.host and entry["scrub"]]
        return next(filter(condition, scrubs), None)

    return cluster.wait_for_status(find, f"the scrub of {broker.name}")


def fill(cluster):
    cluster.send(LINES)
    for broker in cluster.brokers.values():
        wait_until(lambda broker=broker: places_of(broker, CHECKPOINT, LATE), "a checkpoint")


def harm_payload(broker, near):
    line = line_unread_at_start(broker, LINES, near)
    harm_line(broker, CHECKPOINT, line)
    return line


def stopped_pair(cluster, *flags):
    """Returns the master and the slave, dead, but both still in the group record."""
    pair = cluster.start_pair(*FLAGS, *flags, nameservers=1).wait_for_pair()
    fill(cluster)
    for action in ("freeze", "kill"):
        for broker in pair:
            getattr(broker, action)()
    return pair


def expect_repair(cluster, damaged, healthy):
    scrub = wait_for_scrub(cluster, damaged, lambda scrub: scrub["repairs"] == 1)
    assert (scrub["findings"], scrub["damaged"]) == (1, False)
    assert cluster.wait_for_pair() == (healthy, damaged)
    assert "starting over" not in damaged.process.log
    assert list(damaged.data.glob("damaged-*/checkpoint/*.sst"))
    assert scrub_of(healthy)["findings"] == 0
    healthy.kill()
    cluster.expect_exactly(LINES)


@pytest.mark.parametrize("role", ["master", "slave"])
def test_a_damaged_copy_is_refilled_before_anybody_needs_it(cluster, role):
    first, second = stopped_pair(cluster)
    damaged, healthy = (first, second) if role == "master" else (second, first)
    harm_payload(damaged, EARLY)
    # With equal journals the recorded slave becomes the master.
    first.start()
    second.start()
    master, _ = cluster.wait_for_pair()
    if (master is damaged) != (role == "master"):
        cluster.run("switchover")  # it fails if the scrub is quicker
    expect_repair(cluster, damaged, healthy)


@only_in_full_runs
def test_a_later_pass_finds_damage_in_an_index_that_the_broker_has_in_memory(cluster):
    master, slave = cluster.start_pair(*FLAGS, nameservers=1).wait_for_pair()
    fill(cluster)
    wait_for_scrub(cluster, master, lambda scrub: scrub["passes"] > 0)
    harm_line(master, CHECKPOINT, EARLY, lambda path, _: flip_a_bit(path, path.stat().st_size - 1))
    expect_repair(cluster, master, slave)


def test_two_damaged_copies_are_both_kept_and_together_give_every_message(cluster):
    pair = stopped_pair(cluster)
    for broker, line in zip(pair, (EARLY, LATE), strict=True):
        harm_payload(broker, line)
    for broker in pair:
        broker.start()
    for broker in pair:
        wait_for_scrub(cluster, broker, lambda scrub: "both are kept" in scrub["repair"])
    cluster.wait_for_pair()
    assert cluster.receive(len(LINES)) == LINES
    assert not any("setting the data aside" in broker.process.log for broker in pair)


def test_a_refill_that_would_stop_the_group_is_left_to_an_operator(cluster):
    damaged, healthy = stopped_pair(cluster, "--min-copies", 2)
    harm_payload(damaged, EARLY)
    damaged.start()
    healthy.start()
    wait_for_scrub(cluster, damaged, lambda scrub: "--min-copies 2" in scrub["repair"])
    assert cluster.wait_for_pair() == (healthy, damaged)
    cluster.expect_exactly(LINES)


def test_a_lone_broker_says_that_it_is_damaged_and_serves_the_rest(cluster):
    broker = cluster.start_lone(*FLAGS)
    cluster.send(LINES[:100], queue="other")
    fill(cluster)
    broker.kill()
    harmed = harm_payload(broker, LATE)
    broker.start()
    wait_for_scrub(cluster, broker, lambda scrub: scrub["damaged"] and scrub["passes"] > 0)
    assert "DAMAGED: no other broker" in cluster.run("status").output.decode()
    assert "checksum mismatch" in scrub_of(broker)["finding"]
    assert web.metric(broker, "damaged") == 1

    got = cluster.run("receive", "queue:q", "--idle", "500ms").succeed().lines
    assert got == LINES[: len(got)]
    assert LINES.index(EARLY) < len(got) <= LINES.index(harmed)
    cluster.expect_exactly(LINES[:100], queue="other")
    broker.kill()
    broker.start()
    cluster.wait_for_master()
    assert scrub_of(broker)["damaged"]


def test_the_only_copy_goes_on_serving_when_a_new_slave_cannot_be_filled(cluster):
    cluster.start_nameservers(1)
    master = cluster.add_broker("a", *FLAGS, "--journal-retain", 0).start()
    fill(cluster)
    master.kill()
    harm_payload(master, LATE)
    master.start()
    cluster.wait_for_master()
    cluster.add_broker("b", *FLAGS).start().process.wait_for_log("its checkpoint is damaged")
    assert cluster.receive(1000) == LINES[:1000]
    assert master.process.running


def test_a_damaged_segment_that_is_kept_for_the_slave_is_dropped(cluster):
    damaged, healthy = stopped_pair(cluster)
    [(segment, offset)] = places_of(damaged, JOURNAL, LINES[10])
    flip_a_bit(segment, offset)
    damaged.start()
    healthy.start()
    scrub = wait_for_scrub(cluster, damaged, lambda scrub: scrub["passes"] > 0)
    assert (scrub["findings"], scrub["repairs"], scrub["damaged"]) == (1, 1, False)
    wait_until(lambda: not segment.exists(), "the segment to go")
    cluster.wait_for_pair()
    healthy.kill()
    cluster.expect_exactly(LINES)
