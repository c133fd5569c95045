"""A broker whose loop is busy keeps its role, and one whose loop is stuck loses it."""

import socket
import time

import pytest
from harness import REPLICATION_PORT, numbered
from outside import Etcd, Postgres
from raw import Client, native, preamble, prefix
from stall import stalled_loop

SHORT = ("--slave-timeout", "400ms", "--master-timeout", "600ms")
BUSY_SECONDS = 1.5  # the fault itself: more than twice those time-outs


def flags_of(cluster, mode):
    if mode == "etcd":
        return ["--arbiter", Etcd(cluster, 1).start().url]
    return Postgres(cluster).start().flags if mode == "database" else []


def keep_busy(broker):
    with stalled_loop(broker):
        time.sleep(BUSY_SECONDS)


def expect_no_upset(cluster, master, slave, epoch):
    cluster.send(numbered(10))
    assert cluster.wait_for_pair() == (master, slave)
    assert cluster.epoch() == epoch
    assert "lost slave" not in master.process.log
    assert "lost master" not in slave.process.log
    cluster.expect_exactly(numbered(10))


@pytest.mark.parametrize("mode", ["nameservers", "etcd", "database"])
def test_a_busy_loop_changes_no_role(cluster, mode):
    flags = [*SHORT, "--disk-timeout", "30s", *flags_of(cluster, mode)]
    master, slave = cluster.start_pair(*flags, nameservers=1).wait_for_pair()
    epoch = cluster.epoch()
    keep_busy(master)
    keep_busy(slave)
    expect_no_upset(cluster, master, slave, epoch)


def test_a_slave_that_restarts_waits_for_its_busy_master(cluster):
    master, slave = cluster.start_pair(*SHORT, "--disk-timeout", "30s", nameservers=1).wait_for_pair()
    epoch = cluster.epoch()
    with stalled_loop(master):
        slave.kill()
        slave.start().process.wait_for_log("waiting: ")
        time.sleep(BUSY_SECONDS)
    cluster.send([b"after"])
    assert cluster.wait_for_pair() == (master, slave)
    assert cluster.epoch() == epoch


@pytest.mark.parametrize("mode", ["nameservers", "database"])
def test_a_stuck_master_is_replaced_and_confirms_nothing_when_it_wakes(cluster, mode):
    flags = ["--disk-timeout", "2s", *flags_of(cluster, mode)]
    master, slave = cluster.start_pair(*flags, nameservers=1).wait_for_pair()
    epoch = cluster.epoch()
    stale = Client(master)
    with stalled_loop(master):
        stale.send(1, b"to the old master")
        assert cluster.wait_for_master(epoch) is slave
        cluster.send([b"during"])
    assert mode == "database" or f"lost master {master.name}: its loop is stuck" in slave.process.log
    assert not any(isinstance(header, native.Confirm) for header in stale.read_to_end())
    assert cluster.wait_for_pair(epoch) == (slave, master)
    cluster.expect_exactly([b"during"])


def test_a_stuck_slave_is_dropped_and_rejoins(cluster):
    master, slave = cluster.start_pair("--disk-timeout", "2s", nameservers=1).wait_for_pair()
    with stalled_loop(slave):
        cluster.send([b"alone"])
    assert f"lost slave {slave.name}: its loop is stuck" in master.process.log
    cluster.wait_for_broker(master, state="serving")
    assert cluster.fail_over() == (slave, master)
    cluster.expect_exactly([b"alone"])


def test_heartbeats_of_others_do_not_keep_a_frozen_slave(cluster):
    master, slave = cluster.start_pair("--disk-timeout", "10min", nameservers=1).wait_for_pair()
    spare = cluster.add_broker("c").start()
    cluster.wait_for_broker(spare, state="waiting")
    slave.freeze()
    master.process.wait_for_log(f"lost slave {slave.name}: it is silent")


def test_a_heartbeat_without_an_id_ends_its_connection(cluster):
    master, slave = cluster.start_pair(nameservers=1).wait_for_pair()
    epoch = cluster.epoch()
    with socket.create_connection((master.host, REPLICATION_PORT)) as peer:
        peer.sendall(preamble(b"L") + prefix(8, 0, 0))
        master.process.wait_for_log("closing the liveness connection .* lacks its id")
    expect_no_upset(cluster, master, slave, epoch)
