"""Machines lose power, and their disks forget what was not synced."""

import pytest
from scenario import bulky
from volume import MIB

pytestmark = pytest.mark.root

FLAGS = ("--disk-reserve", "8MiB", "--memory-limit", "2MiB", "--segment-size", "1MiB")


@pytest.mark.parametrize("survivor", ["master", "slave"])
def test_after_every_machine_loses_power_each_broker_has_all_that_was_confirmed(cluster, survivor):
    for name in ("ns1", "ns2", "ns3", "a", "b"):
        cluster.add_volume(name, 64 * MIB)
    master, slave = cluster.start_pair(*FLAGS).wait_for_pair()
    lines = bulky(5000)
    cluster.send(lines[:4990])
    assert cluster.receive(1000) == lines[:1000]
    cluster.send(lines[4990:])
    cluster.cut_power([master, slave, *cluster.nameservers])

    # One comes back alone, so that the other cannot make up for what it lacks.
    for server in (*cluster.nameservers, master if survivor == "master" else slave):
        server.start()
    cluster.expect_exactly(lines[1000:])


def test_a_broker_without_name_servers_keeps_all_that_was_confirmed(cluster):
    cluster.add_volume("lone", 64 * MIB)
    broker = cluster.add_broker("lone", *FLAGS).start()
    lines = bulky(5000)
    cluster.send(lines)
    assert cluster.receive(1000) == lines[:1000]
    cluster.cut_power([broker])
    broker.start()
    cluster.expect_exactly(lines[1000:])
