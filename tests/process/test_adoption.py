"""The servers' guards against an adoption that forks a group, whichever way the command comes."""

import pytest
from harness import NAMESERVER_PORT, numbered
from raw import ask_nameserver, connect, routing


def give_list(broker, nameservers):
    """For its next start."""
    broker.command[-1] = ",".join(nameserver.host for nameserver in nameservers)
    return broker


def swap_folders(nameservers):
    """The first call gives each an empty folder, and the second its old one back."""
    for nameserver in nameservers:
        nameserver.kill()
    for nameserver in nameservers:
        aside, spare = (nameserver.data.with_suffix(suffix) for suffix in (".aside", ".spare"))
        nameserver.data.rename(spare)
        if aside.exists():
            aside.rename(nameserver.data)
        spare.rename(aside)
        nameserver.start()


def record_at(nameserver):
    return next((group.record for group in ask_nameserver(nameserver.host).groups), routing.Record())


def adopt_at(cluster, broker, *flags):
    return cluster.run("adopt", "--yes", *flags, target=["--broker", broker.host])


@pytest.mark.parametrize("others", ["running", "down"])
@pytest.mark.parametrize("listed", ["one voter", "new ones"])
def test_a_broker_that_lacks_most_voters_neither_advises_nor_carries_out_an_adoption(pair, listed, others):
    master, slave = pair.wait_for_pair()
    pair.send(numbered(10))
    voters = list(pair.nameservers)
    slave.kill()
    pair.send(numbered(10, 10))
    master.kill()
    if listed == "new ones":
        pair.start_nameservers(3)
    known = pair.nameservers[3:] or voters[:1]
    for nameserver in voters[1:] if others == "down" else []:
        nameserver.kill()
    give_list(slave, known).start()
    remedy = pair.wait_for_broker(slave, state="no-record")["remedy"]
    assert "--nameservers" in remedy
    assert "tandemq adopt" not in remedy

    before = [record_at(nameserver) for nameserver in known]
    short = ["--nameservers", known[0].host]
    for attempt in (adopt_at(pair, slave), pair.run("adopt", "--yes", "--name", slave.name, target=short)):
        assert "nothing was changed: most voting name servers may still be running" in attempt.complaint()
    assert [record_at(nameserver) for nameserver in known] == before

    slave.kill()
    pair.nameservers = voters
    for server in (*voters, master):
        if not server.process.running:
            server.start()
    pair.expect_exactly(numbered(20))


def test_name_servers_at_new_addresses_are_adopted_on_the_operators_word(pair):
    master, slave = pair.wait_for_pair()
    pair.send(numbered(10))
    for server in (*pair.nameservers, slave, master):
        server.kill()
    for _ in range(3):
        pair.add_nameserver().start()
    del pair.nameservers[:3]
    for broker in (master, slave):
        pair.wait_for_broker(give_list(broker, pair.nameservers).start(), state="no-record")
    assert "add --force" in adopt_at(pair, master).complaint()
    assert b"takes your word" in adopt_at(pair, master, "--force").succeed().output
    assert "opening epoch" in master.process.log
    assert pair.fail_over() == (slave, master)
    pair.expect_exactly(numbered(10))


def test_no_broker_adopts_beside_a_master_that_it_cannot_reach(cluster):
    master, slave = cluster.start_pair(nameservers=1).wait_for_pair()
    cluster.send(numbered(10))
    slave.kill()
    cluster.send(numbered(10, 10))
    swap_folders(cluster.nameservers)
    cluster.wait_for_broker(master)
    master.freeze()
    cluster.wait_for_broker(slave.start(), state="no-record")
    for flags in ([], ["--force"]):
        assert f"broker {master.name} is running as master" in adopt_at(cluster, slave, *flags).complaint()
    master.thaw()
    adopt_at(cluster, master).succeed()
    cluster.fail_over()
    cluster.expect_exactly(numbered(20))


def test_a_name_server_never_takes_the_old_record_over_the_adopted_one(pair):
    survivor = pair.nameservers[2]
    old = record_at(survivor)
    swap_folders(pair.nameservers[:2])
    pair.run("adopt", "--yes").succeed()
    peer = connect(survivor.host, NAMESERVER_PORT, routing)
    peer.write(routing.Accept(group="g", ballot=routing.Ballot(counter=1 << 50, proposer=1), record=old))
    peer.expect(routing.Vote, granted=False)
    assert record_at(survivor).version >= old.version + (1 << 32)


def test_old_voters_that_return_give_no_stale_broker_the_role(pair):
    master, slave = pair.wait_for_pair()
    pair.send(numbered(10))
    swap_folders(pair.nameservers[:2])
    slave.kill()  # the old record goes on naming it as in sync
    pair.run("adopt", "--yes", "--name", master.name).succeed()
    pair.send(numbered(10, 10))
    swap_folders(pair.nameservers[:2])
    for nameserver in pair.nameservers[:2]:
        nameserver.process.wait_for_log("gives up its old record")
    master.kill()
    pair.wait_for_broker(slave.start(), state="no-record")
    assert "opening epoch" not in slave.process.log

    pair.wait_for_broker(master.start(), state="no-record")
    adopt_at(pair, master).succeed()
    assert pair.fail_over() == (slave, master)
    pair.expect_exactly(numbered(20))
