"""One broker's disk fills up."""

import os
import re

import pytest
from harness import as_input, wait_until
from scenario import bulky
from shapes import checkpoint_bytes
from volume import MIB

pytestmark = [pytest.mark.root, pytest.mark.parametrize("role", ["master", "slave"])]

VOLUME = 48 * MIB
RESERVE = 8 * MIB
FLAGS = ("--disk-reserve", RESERVE, "--memory-limit", "2MiB", "--segment-size", "512KiB")


@pytest.fixture
def flags():
    return FLAGS


@pytest.fixture
def volume(cluster, role, flags):
    """The small disk of the broker in that role. Broker a is the master."""
    volume = cluster.add_volume("a" if role == "master" else "b", VOLUME)
    cluster.start_nameservers()
    cluster.add_broker("a", *flags).start()
    cluster.wait_for_master()
    cluster.add_broker("b", *flags).start()
    cluster.wait_for_pair()
    return volume


def try_to_send(cluster):
    """Returns the complaint, or None if a message is taken."""
    process = cluster.run("send", "queue:probe", data=b"probe\n")
    return None if process.code == 0 else process.complaint()


def count_confirmed(complaint):
    return int(re.search(r"lines 1-(\d+) confirmed", complaint)[1])


def expect_disk_named(complaint, role):
    assert re.search("disk of broker a" if role == "master" else "slave's disk", complaint), complaint
    assert "unknown" not in complaint


def expect_recovery(cluster, rest):
    """Sends resume without a restart, and both copies have the `rest` of the queue."""
    wait_until(lambda: try_to_send(cluster) is None, "sends to resume")
    assert all(broker.process.running for broker in cluster.brokers.values())
    master, _ = cluster.wait_for_pair()
    master.kill()
    cluster.expect_exactly(rest)


def test_a_backlog_that_fills_the_disk_is_refused_more_and_can_be_drained(cluster, volume, role):
    lines = bulky(VOLUME // 1000)
    complaint = cluster.run("send", "queue:q", data=as_input(lines)).complaint()
    expect_disk_named(complaint, role)
    confirmed = count_confirmed(complaint)
    assert confirmed > len(lines) // 8, "most of the disk should have been of use"

    taken = confirmed - 1000
    assert cluster.receive(taken) == lines[:taken]
    expect_recovery(cluster, lines[taken:confirmed])


def test_a_disk_that_another_file_fills_refuses_sends_and_serves_consumers(cluster, volume, role):
    lines = bulky(6000)
    cluster.send(lines)

    def fill_and_send():
        if volume.free > RESERVE:  # at first, and again if a compaction has ended and left room
            volume.fill()
        return try_to_send(cluster)

    expect_disk_named(wait_until(fill_and_send, "a refusal"), role)
    wait_until(
        lambda: fill_and_send() and "DISK NEARLY FULL" in cluster.run("status").output.decode(), "the status"
    )

    assert cluster.receive(3000) == lines[:3000]
    volume.unfill()
    expect_recovery(cluster, lines[3000:])


def test_spare_segments_are_given_up_if_that_lets_sends_resume(cluster, volume, role):
    lines = bulky(3500)
    cluster.send(lines)
    broker = cluster.brokers["a" if role == "master" else "b"]
    wait_until(lambda: checkpoint_bytes(broker) > 3 * MIB, "the checkpoint")

    def keep_short(file):
        """A checkpoint that ends gives room back, perhaps before the broker has noticed the lack."""
        excess = volume.free - RESERVE + MIB
        has_noticed = "nearly full" in broker.process.log
        if excess > 0 and not has_noticed:
            os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, excess)
        return has_noticed

    with (volume.path / "foreign").open("wb") as file:
        wait_until(lambda: keep_short(file), "the broker to notice")
    broker.process.wait_for_log("has room again")
    expect_recovery(cluster, lines)


def test_a_purge_makes_room_on_a_full_disk(cluster, volume, role):
    cluster.send([b"kept"])
    expect_disk_named(
        cluster.run("send", "queue:flood", data=as_input(bulky(VOLUME // 1000))).complaint(), role
    )
    cluster.run("purge", "queue:flood", "--yes").succeed()
    wait_until(lambda: volume.free > VOLUME // 2, lambda: f"space to come back; {volume.free} bytes are free")
    expect_recovery(cluster, [b"kept"])


@pytest.mark.parametrize("flags", [(*FLAGS, "--journal-retain", "1MiB")], ids=[""])
def test_old_messages_amid_traffic_pin_no_space(cluster, volume, role):
    """As much passes through as the whole disk holds."""
    lines = bulky(2000)
    stragglers = [b"straggler %d" % number for number in range(VOLUME // len(as_input(lines)))]
    for straggler in stragglers:
        cluster.send([straggler])
        wait_until(lambda: volume.free > VOLUME // 2, lambda: f"room for more; {volume.free} bytes are free")
        cluster.send(lines, queue="traffic")
        cluster.receive(len(lines), queue="traffic")
    expect_recovery(cluster, stragglers)


def test_rows_that_died_amid_live_ones_make_room_on_a_full_disk_after_a_restart(cluster, volume, role):
    """Four producers fill the disk together, so no file can simply be dropped."""
    lines = bulky(VOLUME // 8000, 8000)
    source = cluster.folder / "lines"
    source.write_bytes(as_input(lines))
    senders = {}
    for queue in ("q", "x", "y", "z"):
        with source.open("rb") as stdin:
            senders[queue] = cluster.spawn("send", f"queue:{queue}", "--transaction", 4, stdin=stdin)
    counts = {queue: count_confirmed(sender.complaint()) for queue, sender in senders.items()}
    [broker] = [broker for broker in cluster.brokers.values() if broker.data == volume.path]

    cluster.run("purge", "queue:x", "--yes").succeed()
    for action in ("freeze", "kill", "start"):
        for each in cluster.brokers.values():
            getattr(each, action)()
    cluster.wait_for_pair()
    for queue in "yz":
        cluster.run("purge", f"queue:{queue}", "--yes").succeed()
    wait_until(lambda: checkpoint_bytes(broker) < 2 * 8000 * counts["q"], "space to come back")
    expect_recovery(cluster, lines[: counts["q"]])


def test_a_broker_starts_on_a_disk_without_a_free_block(cluster, volume, role):
    lines = bulky(3000)
    cluster.send(lines)
    [broker] = [broker for broker in cluster.brokers.values() if broker.data == volume.path]
    broker.kill()
    (volume.path / "ballast").unlink()
    volume.fill()
    cluster.wait_for_broker(broker.start())
    volume.unfill()
    expect_recovery(cluster, lines)
