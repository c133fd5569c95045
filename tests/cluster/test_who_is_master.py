"""Partitions, pauses and deaths that raise the question of who may serve."""

import contextlib
import threading

import pytest
from harness import NAMESERVER_PORT, as_input, numbered, wait_until
from raw import Client, native, routing
from relay import Relay
from scenario import complaint_of, expect_closed_unanswered, has_served


@pytest.mark.root
def test_a_slave_cut_off_from_everyone_never_serves_and_rejoins_by_itself(cluster):
    master, slave = cluster.start_pair().wait_for_pair()
    epoch = cluster.epoch()
    cluster.network.isolate(slave)
    cluster.send(numbered(100))
    cluster.wait_for_broker(master, state="degraded")
    slave.process.wait_for_log(r"(?s)lost master.*name server \S+ does not answer")  # it tried to take over

    cluster.network.heal()
    assert cluster.wait_for_pair() == (master, slave)
    assert cluster.epoch() == epoch
    assert not has_served(slave)
    master.kill()
    cluster.expect_exactly(numbered(100))


@pytest.mark.root
@pytest.mark.parametrize("silenced", ["both", "master", "slave"])
def test_with_only_the_link_of_the_pair_cut_exactly_one_broker_confirms(cluster, silenced):
    master, slave = cluster.start_pair().wait_for_pair()
    cluster.send([b"before"])
    if silenced != "slave":
        cluster.network.cut_one_way([master], [slave])
    if silenced != "master":
        cluster.network.cut_one_way([slave], [master])
    cluster.send([b"during"])
    winner = cluster.wait_for_master()
    loser = slave if winner is master else master
    cluster.wait_for_broker(loser, state="stale")

    def complaint():
        flags = {"data": b"x\n", "target": ["--broker", loser.host]}
        return cluster.run("send", "queue:q", "--timeout", "300ms", **flags).complaint()

    wait_until(lambda: "does not serve" in complaint(), "the loser to stop holding clients for a master")
    cluster.send([b"still"], target=["--broker", winner.host])
    cluster.network.heal()
    assert cluster.wait_for_pair() == (winner, loser)
    winner.kill()
    cluster.expect_exactly([b"before", b"during", b"still"])


def test_a_master_that_wakes_deposed_confirms_and_delivers_nothing_and_closes_its_clients(cluster):
    master, slave = cluster.start_pair().wait_for_pair()
    cluster.send([b"consumed meanwhile"])
    producer, consumer = Client(master), Client(master)
    master.freeze()
    assert cluster.receive(1) == [b"consumed meanwhile"]

    # Both requests lie in its sockets when it wakes, and its memory still has the message.
    producer.send(1, b"to the old master")
    consumer.write(native.Subscribe(subscription=1, name="q", prefetch=1))
    master.thaw()
    expect_closed_unanswered(producer)
    assert not any(isinstance(frame, native.Deliver) for frame in consumer.read_to_end())
    assert cluster.wait_for_pair() == (slave, master)
    cluster.expect_exactly([])


class AddSwapTrap:
    """Lets the Accept that adds a slave reach the name servers, and nothing after it in either direction."""

    def __init__(self):
        self.version = None
        self.sprung = threading.Event()

    def passes(self, kind, header):
        if kind == routing.ACCEPT and (record := routing.Accept.FromString(header).record).HasField("slave"):
            self.version = self.version or record.version
            self.sprung.set()
            return record.version == self.version
        return not self.sprung.is_set()


def test_a_slave_added_by_a_swap_whose_answer_is_lost_holds_all_that_is_confirmed(cluster):
    cluster.start_nameservers()
    master, slave = cluster.add_broker("a"), cluster.add_broker("b")
    trap = AddSwapTrap()
    with contextlib.ExitStack() as relays:
        detours = [(server.host, NAMESERVER_PORT + 1) for server in cluster.nameservers]
        for host, port in detours:
            relays.enter_context(Relay((host, port), (host, NAMESERVER_PORT), trap.passes))
        master.command[master.command.index("--nameservers") + 1] = ",".join(f"{h}:{p}" for h, p in detours)
        master.start()
        cluster.send(numbered(100))
        slave.start()
        wait_until(trap.sprung.is_set, "the swap that adds the slave")
        cluster.send(numbered(100, 100), target=["--broker", master.host])

        # For all that the master knows the swap has failed, and yet it must not go on alone.
        client = Client(master)
        slave.freeze()
        client.send(1, b"must wait for the slave", name="other")
        expect_closed_unanswered(client)
        master.kill()
    slave.thaw()
    assert cluster.wait_for_master(after_epoch=1) is slave
    cluster.expect_exactly(numbered(200))


def test_a_dropped_slave_waits_for_the_master_that_confirmed_alone_and_says_why(cluster):
    master, slave = cluster.start_pair().wait_for_pair()
    slave.kill()
    cluster.send([b"on the master alone"])
    master.kill()
    slave.start()
    entry = cluster.wait_for_broker(slave, state="stale")
    assert f"names {master.name}" in entry["detail"]
    assert "may lack confirmed messages" in complaint_of(cluster, slave)
    assert cluster.wait_for_group()["state"] == "no-master"

    master.start()
    assert cluster.wait_for_pair() == (master, slave)
    assert not has_served(slave)
    cluster.expect_exactly([b"on the master alone"])


@pytest.mark.parametrize("order", ["master slave names", "slave names master", "master names slave"])
def test_after_a_kill_of_everything_a_lone_broker_says_what_it_waits_for_and_service_returns(cluster, order):
    master, slave = cluster.start_pair().wait_for_pair()
    cluster.send(numbered(100))
    groups = {"master": [master], "slave": [slave], "names": cluster.nameservers}
    first, second, last = (groups[word] for word in order.split())
    for server in (*first, *second, *last):
        server.freeze()
    for server in (*first, *second, *last):
        server.kill()

    first[0].start()
    wait_until(lambda: "for the name servers" in (complaint_of(cluster, first[0]) or ""), "its reason")
    for server in second:
        server.start()
    if second is cluster.nameservers:
        assert cluster.wait_for_master() is first[0]  # the record names it, so it needs no other broker
    for server in last:
        server.start()
    cluster.wait_for_pair()
    cluster.expect_exactly(numbered(100))


@pytest.mark.root
def test_clients_leave_a_master_that_goes_silent_without_closing_its_sockets(cluster):
    master, slave = cluster.start_pair().wait_for_pair()
    sender = cluster.spawn("send", "queue:q")
    receiver = cluster.spawn("receive", "queue:q", "--count", 200)
    sender.write(as_input(numbered(100)))
    receiver.wait_for_lines(100)
    cluster.network.isolate(master)
    sender.write(as_input(numbered(100, 100)))
    sender.succeed()
    assert receiver.succeed().lines == numbered(200)

    cluster.network.heal()
    assert cluster.wait_for_pair() == (slave, master)
    cluster.expect_exactly([])


@pytest.mark.root
def test_a_master_that_only_its_clients_can_reach_confirms_nothing_and_closes_them(cluster):
    master, slave = cluster.start_pair().wait_for_pair()
    with cluster.clients.entered():
        client = Client(master)
    client.send(1, b"before")
    client.wait_confirmed(1)
    cluster.network.cut([master], [slave, *cluster.nameservers])
    client.send(2, b"on the old master's disk alone")
    expect_closed_unanswered(client)
    cluster.send([b"after"])

    cluster.network.heal()
    assert cluster.wait_for_pair() == (slave, master)
    slave.kill()
    cluster.expect_exactly([b"before", b"after"])
