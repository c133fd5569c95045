"""Writes fail for lack of space where no free-space figure has warned of it. No process may end."""

import pytest
from harness import as_input, binary, wait_until
from scenario import bulky

FLAGS = ("--disk-reserve", "4MiB", "--memory-limit", "1MiB", "--segment-size", "256KiB")
LINES = bulky(3000)


def with_quota(cluster, name, *variables):
    """The prefix of a server's command, and the file whose presence exhausts its quota."""
    mark = cluster.folder / f"{name}-is-over-quota"
    preload = [f"LD_PRELOAD={binary('disk-faults.so')}", "ASAN_OPTIONS=verify_asan_link_order=0"]
    folder = f"DISK_FOLDER={cluster.folder / name}/"
    return ["env", *preload, folder, f"DISK_OVER_QUOTA={mark}", *variables], mark


def expect_no_restart(server):
    assert server.process.running
    assert "starting over" not in server.process.log


@pytest.mark.parametrize("variables", [(), ("DISK_WITHOUT_FALLOCATE=1",)], ids=["", "without-fallocate"])
def test_a_lone_broker_waits_for_room_and_loses_nothing(cluster, variables):
    prefix, quota = with_quota(cluster, "lone", *variables)
    broker = cluster.add_broker("lone", *FLAGS, prefix=prefix).start()
    cluster.send(LINES[:2000])
    assert (broker.data / "ballast").stat().st_blocks * 512 >= 2 << 20

    quota.touch()
    receiver = cluster.spawn("receive", "queue:q", "--count", 1000)
    broker.process.wait_for_log("the journal is waiting for disk space.*quota")
    broker.process.wait_for_log("sends are refused")
    quota.unlink()
    assert receiver.succeed().lines == LINES[:1000]
    broker.process.wait_for_log("has room again")
    cluster.send(LINES[2000:])
    expect_no_restart(broker)
    broker.kill()
    broker.start()
    cluster.expect_exactly(LINES[1000:])


def test_a_broker_that_cannot_write_its_identity_takes_over_once_it_can(cluster):
    cluster.start_nameservers(1)
    master = cluster.add_broker("a", *FLAGS).start()
    cluster.wait_for_master()
    prefix, quota = with_quota(cluster, "b")
    slave = cluster.add_broker("b", *FLAGS, prefix=prefix).start()
    cluster.wait_for_pair()
    cluster.send(LINES)

    quota.touch()
    master.kill()
    slave.process.wait_for_log("the journal is waiting for disk space")
    quota.unlink()
    slave.process.wait_for_log("serving as master")
    wait_until(lambda: cluster.run("send", "queue:other", data=as_input([b"x"])).code == 0, "sends to resume")
    cluster.expect_exactly(LINES)
    expect_no_restart(slave)


def test_a_name_server_votes_again_once_it_has_room(cluster):
    prefix, quota = with_quota(cluster, "ns1")
    nameserver = cluster.add_nameserver(prefix=prefix).start()
    master, slave = cluster.start_pair(nameservers=0).wait_for_pair()
    cluster.send(LINES[:10])

    quota.touch()
    master.kill()
    nameserver.process.wait_for_log("quota exceeded")
    assert "serving as master" not in slave.process.log
    quota.unlink()
    cluster.expect_exactly(LINES[:10])
    expect_no_restart(nameserver)
