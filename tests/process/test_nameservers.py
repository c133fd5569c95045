"""Routes, votes, and the operator's ways out when they are lost."""

import json
import shutil
import zlib
from contextlib import closing

from harness import NAMESERVER_PORT, numbered, wait_until
from raw import ask_nameserver, connect, routing
from registrar import Master


def names(nameserver):
    return sorted(broker.name for group in ask_nameserver(nameserver.host).groups for broker in group.brokers)


def register(nameserver, name, ttl_ms=60000, **fields):
    """Plays a broker, which stays registered while the result is kept."""
    peer = connect(nameserver.host, NAMESERVER_PORT, routing)
    place = {"host": nameserver.host, "replication_address": f"{nameserver.host}:7651"}
    broker = routing.Broker(group="g", name=name, store_id=zlib.crc32(name.encode()), **place, **fields)
    peer.write(routing.Register(broker=broker, ttl_ms=ttl_ms))
    peer.expect(routing.Registered)
    return peer


def votes(status):
    return [nameserver["votes"] for nameserver in status["nameservers"]]


def replace(nameservers):
    for nameserver in nameservers:
        nameserver.kill()
        nameserver.wipe()
    for nameserver in nameservers:
        nameserver.start()


def test_status_shows_the_pair_and_the_name_servers(pair):
    master, slave = pair.wait_for_pair()
    status = pair.status()
    [group] = status["groups"]
    assert (group["name"], group["state"], group["remedy"]) == ("g", "serving", "")
    version = pair.run("--version", target=[]).succeed().output.split()[-1].decode()
    assert [broker["version"] for broker in group["brokers"]] == [version] * 2
    assert group["master"] == {"name": master.name, "host": master.host, "port": 7650}
    assert group["slave"] == {"name": slave.name, "host": slave.host, "port": 7650, "in_sync": True}
    roles = {entry["name"]: (entry["role"], entry["state"]) for entry in group["brokers"]}
    assert roles == {master.name: ("master", "serving"), slave.name: ("slave", "in-sync")}
    assert votes(status) == [True, True, True]
    table = pair.run("status").succeed().output.decode()
    assert f"group g: serving, epoch {group['epoch']}" in table
    assert all(server.host in table for server in [master, slave, *pair.nameservers])


def test_status_believes_the_newest_record_over_a_stale_master(cluster):
    cluster.start_nameservers(2)
    first, second = cluster.nameservers
    record = routing.Record(version=9, epoch=2)
    registrations = [
        register(first, "old", role=routing.MASTER, epoch=1, in_sync=True, state="serving"),
        register(second, "new", role=routing.SLAVE, epoch=1, in_sync=True, record=record, detail="\x1b[2J"),
    ]
    [group] = cluster.status()["groups"]
    assert (group["state"], group["epoch"], group["master"]) == ("no-master", 2, None)
    assert group["slave"]["in_sync"] is False
    assert len(group["brokers"]) == len(registrations)
    assert b"\x1b" not in cluster.run("status").succeed().output


def test_an_entry_goes_when_it_is_unregistered_closed_or_silent(cluster):
    cluster.start_nameservers(1)
    [nameserver] = cluster.nameservers
    peers = {name: register(nameserver, name) for name in ("closed", "staying", "unregistered")}
    assert names(nameserver) == list(peers)
    peers["silent"] = register(nameserver, "silent", ttl_ms=100)
    peers["closed"].close()
    peers["unregistered"].write(routing.Unregister())
    wait_until(lambda: names(nameserver) == ["staying"], "the others to go")


def test_a_frozen_broker_expires_and_registers_again(cluster):
    _, slave = cluster.start_pair("--register-interval", "100ms", nameservers=1).wait_for_pair()
    slave.freeze()
    wait_until(lambda: slave.name not in names(cluster.nameservers[0]), "it to expire")
    slave.thaw()
    wait_until(lambda: slave.name in names(cluster.nameservers[0]), "it to return")


def test_one_name_server_is_enough_and_keeps_its_record(cluster):
    cluster.start_pair(nameservers=1)
    cluster.send(numbered(10))
    cluster.nameservers[0].kill()
    cluster.nameservers[0].start()
    cluster.fail_over()
    cluster.expect_exactly(numbered(10))


def test_three_name_servers_survive_the_loss_of_one(pair):
    pair.send(numbered(10))
    pair.nameservers[0].kill()
    pair.fail_over()
    assert [nameserver["reachable"] for nameserver in pair.status()["nameservers"]] == [False, True, True]
    pair.expect_exactly(numbered(10))


def test_a_frozen_name_server_delays_no_client(pair):
    master, _ = pair.wait_for_pair()
    pair.nameservers[0].freeze()
    master.kill()
    pair.send([b"sent"], "--timeout", "5s")  # half of what a silent server is given
    pair.expect_exactly([b"sent"])


def test_several_groups_must_be_told_apart(cluster):
    cluster.start_nameservers(1)
    for group in ("east", "west"):
        cluster.add_broker(group, group=group).start()
        cluster.wait_for_master(name=group)
    assert "east, west (use --group)" in cluster.run("switchover").complaint()
    cluster.send([b"eastern"], "--group", "east")
    cluster.expect_exactly([], target=[*cluster.target, "--group", "west"])
    cluster.expect_exactly([b"eastern"], target=[*cluster.target, "--group", "east"])
    assert [
        g["name"] for g in json.loads(cluster.run("status", "--json", "--group", "west").output)["groups"]
    ] == ["west"]


def test_clients_are_given_the_advertised_address(cluster):
    cluster.start_nameservers(1)
    advertised = next(cluster.hosts)
    broker = cluster.add_broker("a", "--advertise", advertised).start()
    assert cluster.wait_for_broker(broker)["host"] == advertised


def test_an_emptied_name_server_votes_only_once_it_is_admitted(pair):
    replace(pair.nameservers[:1])
    pair.wait_for_status(lambda status: votes(status) == [False, True, True], "no vote")
    assert b"tandemq admit" in pair.run("status").output
    assert "nothing was done" in pair.run("admit", data=b"no\n").complaint()
    assert votes(pair.status()) == [False, True, True]
    assert b"No message is lost" in pair.run("admit", data=b"yes\n").succeed().output
    pair.nameservers[1].kill()  # at once: the other old voter is no majority of the old ones
    pair.wait_for_status(lambda status: votes(status) == [True, None, True], "its vote")
    pair.fail_over()


def test_status_tells_of_an_admission_that_lacks_its_former_voters(cluster):
    cluster.start_nameservers(1)
    [nameserver] = cluster.nameservers
    own = ask_nameserver(nameserver.host).store_id
    for epoch, former in enumerate([own, own ^ 1], 1):
        with closing(Master(nameserver, "g", epoch, voters=[own], old_voters=[former])):
            assert ("admit is unfinished" in cluster.wait_for_group()["remedy"]) == (former != own)
            if former != own:
                assert "no majority" in cluster.run("switchover").complaint()


def test_a_slave_with_the_old_list_is_warned_of_and_may_not_adopt(cluster):
    def give_the_new_list(broker):
        broker.stop()
        broker.command[-1] = ",".join(nameserver.host for nameserver in cluster.nameservers)
        broker.start()

    slave, master = cluster.start_pair(nameservers=1).wait_for_pair()
    cluster.send(numbered(10))
    cluster.start_nameservers(2)
    give_the_new_list(master)
    cluster.wait_for_broker(master, state="in-sync", missing_at=[])
    cluster.wait_for_pair()
    cluster.run("switchover").succeed()
    assert cluster.wait_for_pair() == (master, slave)
    added = [f"{nameserver.host}:{NAMESERVER_PORT}" for nameserver in cluster.nameservers[1:]]
    cluster.wait_for_broker(slave, missing_at=added)
    for words in (["admit", "--yes"], ["status"]):
        output = cluster.run(*words).succeed().output.decode()
        assert all(f"not registered at name server {address}," in output for address in added)

    master.kill()
    assert "--nameservers" in cluster.wait_for_broker(slave, state="no-record")["remedy"]
    cluster.wait_for_group(lambda group: group["master"] is None, "the master's entry to go")
    assert "could make two masters" in cluster.run("adopt", "--name", slave.name, "--yes").complaint()
    give_the_new_list(slave)
    cluster.expect_exactly(numbered(10))


def test_a_running_master_adopts_emptied_name_servers_without_loss(pair):
    pair.send(numbered(10))
    replace(pair.nameservers)
    pair.wait_for_pair()
    assert b"tandemq adopt" in pair.run("status").output
    assert b"no message is lost" in pair.run("adopt", "--yes").succeed().output
    pair.wait_for_status(lambda status: votes(status) == [True, True, True], "their votes")
    pair.fail_over()
    pair.expect_exactly(numbered(10))


def test_without_a_master_adopt_needs_a_name(pair):
    pair.send(numbered(10))
    master, slave = pair.wait_for_pair()
    replace(pair.nameservers)
    master.kill()
    pair.wait_for_broker(slave, state="no-record")
    pair.wait_for_group(lambda group: group["master"] is None, "the master's entry to go")
    assert "--name" in pair.run("adopt", "--yes").complaint()
    assert b"LOST" in pair.run("adopt", "--name", slave.name, "--yes").succeed().output
    pair.expect_exactly(numbered(10))


def test_a_stale_slave_waits_until_it_is_forced(pair):
    master, slave = pair.wait_for_pair()
    pair.send([b"on both"])
    assert "is running as master" in pair.run("force-master", "--name", slave.name, "--yes").complaint()
    slave.kill()
    pair.send([b"on the master alone"])
    master.kill()
    slave.start()
    assert "force-master" in pair.wait_for_broker(slave, state="stale")["remedy"]
    assert pair.wait_for_group()["state"] == "no-master"
    assert "nothing was done" in pair.run("force-master", "--name", slave.name).complaint()
    assert b"LOST" in pair.run("force-master", "--name", slave.name, data=b"yes\n").succeed().output
    pair.expect_exactly([b"on both"])


def test_brokers_whose_lists_overlap_found_no_group_until_they_agree(cluster):
    brokers = []
    first, shared, last = (cluster.add_nameserver() for _ in range(3))
    for name, own in (("a", first), ("b", last)):
        brokers.append(cluster.add_broker(name))
        brokers[-1].command[-1] = f"{own.host},{shared.host}"
        brokers[-1].start()
    shared.start().process.wait_for_log("is listening")
    wait_until(lambda: names(shared) == ["a", "b"], "both to register")
    first.start()
    last.start()
    for broker in brokers:
        broker.process.wait_for_log("only some of the name servers list broker .*same --nameservers")
    for nameserver in cluster.nameservers:
        nameserver.kill()
    for broker in brokers:
        broker.kill()
        assert "opening epoch" not in broker.process.log
        broker.command[-1] = f"{first.host},{shared.host},{last.host}"
        broker.start()
    for nameserver in cluster.nameservers:
        nameserver.start()
    cluster.wait_for_pair()


def test_a_folder_that_is_put_back_behind_the_record_does_not_serve_unless_forced(pair):
    master, slave = pair.wait_for_pair()
    pair.send([b"in the copy"])
    slave.kill()
    shutil.copytree(slave.data, pair.folder / "copy")
    pair.send([b"later"])
    slave.start()
    pair.wait_for_broker(slave, state="in-sync")
    pair.wait_for_pair()
    for server in (*pair.nameservers, master, slave):
        server.kill()
    slave.wipe()
    (pair.folder / "copy").rename(slave.data)
    for server in (*pair.nameservers, slave):
        server.start()
    wait_until(lambda: "put back from a copy" in pair.wait_for_broker(slave)["detail"], "it to notice")
    assert "opening epoch" not in slave.process.log
    pair.run("force-master", "--name", slave.name, "--yes").succeed()
    slave.kill()
    slave.start()
    pair.expect_exactly([b"in the copy"])
