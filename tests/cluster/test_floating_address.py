"""An address that follows the master. The test moves it; tests/deploy has keepalived do that."""

import select
import socket

import pytest
from harness import PATIENCE, wait_until

ADDRESS = "10.77.200.1"
NEVER, LEAVING, WITH_SLAVE, ALONE = -254, 0, 10, 20

pytestmark = pytest.mark.root


def rank_file(cluster, name):
    return cluster.folder / f"{name}.rank"


def rank(cluster, broker):
    return int(rank_file(cluster, broker.name).read_text())


def start_pair(cluster, listens_everywhere=False):
    cluster.start_nameservers()
    for name in "ab":
        broker = cluster.add_broker(
            name, "--group-address", ADDRESS, "--keepalived-file", rank_file(cluster, name)
        )
        if listens_everywhere:
            broker.command[broker.command.index("--host") + 1] = "::"
            broker.command += ["--advertise", broker.host]
        broker.start()
    master, slave = cluster.wait_for_pair()
    cluster.network.move_address(ADDRESS, master)
    return master, slave


def connect(cluster):
    with cluster.clients.entered():
        client = socket.create_connection((ADDRESS, 61613), PATIENCE)
    client.sendall(b"CONNECT\n\n\0")
    assert client.recv(4096).startswith(b"CONNECTED")
    return client


@pytest.mark.parametrize("listens_everywhere", [False, True], ids=["own address", "all addresses"])
def test_the_new_master_resets_connections_that_only_wait(cluster, listens_everywhere):
    (master, slave), epoch = start_pair(cluster, listens_everywhere), cluster.epoch()
    assert (rank(cluster, master), rank(cluster, slave)) == (WITH_SLAVE, NEVER)
    waiting = [connect(cluster) for _ in range(300)]
    master.freeze()
    waiting[0].sendall(b"SEND\ndestination:/queue/q\npersistent:true\n\nstayed behind\0")
    cluster.wait_for_master(epoch)
    assert (rank(cluster, master), rank(cluster, slave)) == (WITH_SLAVE, ALONE)
    cluster.network.move_address(ADDRESS, slave)
    for client in waiting:
        with pytest.raises(ConnectionResetError):
            client.recv(1)
    fresh = connect(cluster)
    master.thaw()
    assert cluster.receive(1) == [b"stayed behind"]
    wait_until(
        lambda: (rank(cluster, master), rank(cluster, slave)) == (NEVER, WITH_SLAVE), "the ranks to settle"
    )
    fresh.sendall(b"DISCONNECT\nreceipt:1\n\n\0")
    assert fresh.recv(4096).startswith(b"RECEIPT")


def test_a_master_that_has_left_keeps_the_address_until_it_is_taken_and_refuses_there(cluster):
    master, slave = start_pair(cluster)
    master.stop()
    cluster.wait_for_master()
    assert (rank(cluster, master), rank(cluster, slave)) == (LEAVING, ALONE)
    master.start()
    cluster.wait_for_pair()
    assert rank(cluster, master) == NEVER
    with pytest.raises(ConnectionRefusedError):
        connect(cluster)


def test_a_sender_that_never_reads_is_reset_before_the_address_moves(cluster):
    master, _ = start_pair(cluster)
    sender, errors = connect(cluster), select.poll()
    sender.sendall(b"SEND\ndestination:/queue/q\npersistent:true\n\nstored\0")
    cluster.run("switchover").succeed()
    errors.register(sender, select.POLLERR)
    assert errors.poll(PATIENCE * 1000)
    with pytest.raises(ConnectionError):
        sender.sendall(b"SEND\ndestination:/queue/q\npersistent:true\n\nrefused\0")
    assert cluster.wait_for_master() is not master
    cluster.expect_exactly([b"stored"])
