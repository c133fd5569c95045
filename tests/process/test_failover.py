"""What survives when brokers are killed, frozen, emptied or asked to hand over."""

import json
import re
import signal
import time

import pytest
from feeder import Feeder
from harness import as_input, numbered, wait_until
from raw import Client, connect, native


def wait_for_new_message(cluster, sender):
    """Returns once the master has stored a message of `sender` that it did not have before."""
    master = cluster.wait_for_master()
    before = cluster.wait_for_broker(master)["messages"]
    cluster.wait_for_group(
        lambda group: not sender.running or any(b["messages"] > before for b in group["brokers"]), "traffic"
    )


def test_twenty_kills_of_the_master_lose_and_repeat_nothing(cluster):
    cluster.start_pair("--register-interval", "100ms")
    feeder = Feeder(cluster.spawn("send", "queue:q"))
    for _ in range(20):
        wait_for_new_message(cluster, feeder.sender)
        cluster.fail_over()
    cluster.expect_exactly(feeder.finish())


def test_a_consumer_rides_through_kills_without_a_repeat(pair):
    receiver = pair.spawn("receive", "queue:q")
    feeder = Feeder(pair.spawn("send", "queue:q"))
    for _ in range(4):
        receiver.wait_for_lines(len(receiver.lines) + 1000)
        pair.fail_over()
    lines = feeder.finish()
    receiver.wait_for_lines(len(lines))
    receiver.signal(signal.SIGINT)
    assert receiver.succeed().lines == lines
    assert receiver.log == ""
    pair.expect_exactly([])


def test_transactions_cut_by_kills_are_sent_again_whole(cluster):
    cluster.start_pair("--register-interval", "100ms")
    feeder = Feeder(cluster.spawn("send", "queue:q", "--transaction", 333))
    for _ in range(4):
        wait_for_new_message(cluster, feeder.sender)
        cluster.fail_over()
    cluster.expect_exactly(feeder.finish())


def test_acknowledged_messages_do_not_return(pair):
    lines = numbered(1000)
    pair.send(lines)
    assert pair.receive(400) == lines[:400]
    pair.fail_over()
    assert pair.receive(300) == lines[400:700]
    pair.fail_over()
    pair.expect_exactly(lines[700:])


def test_an_open_transaction_is_absent_after_a_kill_and_a_committed_one_whole(pair):
    master, _ = pair.wait_for_pair()
    pair.send([b"input"], queue="in")
    client = Client(master)
    for line in numbered(50):
        client.send(0, line, transacted=True)
    assert client.call(native.Commit, sequence=1) == native.OK
    client.subscribe(1, "in")
    [(delivery, _)] = client.take(1)
    client.write(native.Settle(subscription=1, ids=[delivery.id], transacted=True))
    client.send(0, b"never committed", transacted=True)
    client.send(2, b"proves that the steps before it reached the slave", name="other")
    client.wait_confirmed(2)

    master, _ = pair.fail_over()
    client = Client(master, client.client_id, resume=True)
    assert client.call(native.Resolve, sequence=1) == native.OK
    assert client.call(native.Resolve, sequence=3) == native.ROLLED_BACK
    pair.expect_exactly(numbered(50))
    pair.expect_exactly([b"input"], queue="in")


def test_a_send_repeated_after_a_takeover_is_stored_once(pair):
    master, _ = pair.wait_for_pair()
    client = Client(master)
    client.send(1, b"once")
    client.wait_confirmed(1)
    master, _ = pair.fail_over()
    client = Client(master, client.client_id, resume=True)
    client.send(1, b"once")
    client.send(2, b"next")
    client.wait_confirmed(2)
    pair.expect_exactly([b"once", b"next"])


def test_what_may_have_been_seen_is_marked_after_a_takeover(pair):
    master, _ = pair.wait_for_pair()
    pair.send(numbered(3))
    client = Client(master)
    client.subscribe(3)
    seen = [header for header, _ in client.take(3)]
    assert not any(header.redelivered for header in seen)
    pair.fail_over()
    pair.send([b"new"])
    messages = pair.receive_json(4)
    assert [message["id"] for message in messages[:3]] == [str(header.id) for header in seen]
    assert [message["redelivered"] for message in messages] == [True, True, True, False]


def test_nothing_is_confirmed_while_the_slave_and_the_name_servers_are_frozen(pair):
    master, slave = pair.wait_for_pair()
    sender = pair.spawn("send", "queue:q", "--timeout", "2s")
    sender.write(b"before\n")
    assert pair.receive(1) == [b"before"]
    client = Client(master)
    for server in [*pair.nameservers, slave]:
        server.freeze()
    client.send(1, b"in doubt", name="other")
    sender.write(b"in doubt\n")
    assert re.search(r"line 1 confirmed, line 2 (unknown|failed)", sender.complaint())
    assert not any(isinstance(header, native.Confirm) for header in client.read_to_end())
    for server in [*pair.nameservers, slave]:
        server.thaw()
    pair.send([b"after"], queue="later")
    pair.expect_exactly([b"after"], queue="later")


def test_a_pair_works_on_without_name_servers(pair):
    master, slave = pair.wait_for_pair()
    sender = pair.spawn("send", "queue:q")
    receiver = pair.spawn("receive", "queue:q", "--count", 1001)
    sender.write(b"first\n")
    receiver.wait_for_lines(1)
    for nameserver in pair.nameservers:
        nameserver.kill()
    sender.write(as_input(numbered(1000)))
    sender.succeed()
    assert receiver.succeed().lines == [b"first", *numbered(1000)]
    pair.expect_exactly([], target=["--broker", f"{slave.host},{master.host}"])


def test_a_backlog_survives_each_broker_losing_its_folder(pair):
    lines = [line.ljust(100, b".") for line in numbered(200_000)]
    pair.send(lines)
    for _ in range(2):
        master, slave = pair.wait_for_pair()
        epoch = pair.epoch()
        master.kill()
        master.wipe()
        assert pair.wait_for_master(epoch) is slave
        master.start()
        assert pair.wait_for_pair(epoch) == (slave, master)
    slave.kill()  # so the backlog comes from the copy that was made last
    pair.expect_exactly(lines)


def test_a_frozen_master_is_replaced_and_confirms_nothing_when_it_wakes(pair):
    master, slave = pair.wait_for_pair()
    sender = pair.spawn("send", "queue:q")
    sender.write(b"before\n")
    assert pair.receive(1) == [b"before"]
    stale = Client(master)
    master.freeze()
    started = time.monotonic()
    sender.write(b"during\n")
    sender.succeed()
    assert time.monotonic() - started < 5, "it waited for the connection to time out"
    stale.send(1, b"to the old master")
    master.thaw()
    assert not any(isinstance(header, native.Confirm) for header in stale.read_to_end())
    assert pair.wait_for_pair() == (slave, master)
    pair.expect_exactly([b"during"])


def test_a_frozen_slave_is_dropped_and_rejoins(pair):
    master, slave = pair.wait_for_pair()
    slave.freeze()
    pair.send([b"alone"])
    pair.wait_for_broker(master, state="degraded")
    slave.thaw()
    assert pair.fail_over() == (slave, master)
    pair.expect_exactly([b"alone"])


def test_sigterm_hands_over_to_the_slave(pair):
    master, slave = pair.wait_for_pair()
    epoch = pair.epoch()
    feeder = Feeder(pair.spawn("send", "queue:q"))
    first = pair.receive(1)
    master.stop()
    assert pair.wait_for_master(epoch) is slave
    pair.wait_for_group(
        lambda group: [b["name"] for b in group["brokers"]] == [slave.name], "it to unregister"
    )
    lines = feeder.finish()
    assert first == lines[:1]
    pair.expect_exactly(lines[1:])


def test_switchover_swaps_the_roles_under_load(pair):
    master, slave = pair.wait_for_pair()
    feeder = Feeder(pair.spawn("send", "queue:q"))
    first = pair.receive(1)
    for new, old in ((slave, master), (master, slave)):
        assert f"{new.name} on {new.host} is the master".encode() in pair.run("switchover").succeed().output
        assert pair.wait_for_pair() == (new, old)
    lines = feeder.finish()
    assert first == lines[:1]
    pair.expect_exactly(lines[1:])


def test_switchover_needs_a_slave_in_sync(pair):
    master, slave = pair.wait_for_pair()
    slave.stop()
    pair.wait_for_broker(master, state="degraded")
    assert "slave" in pair.run("switchover").complaint()
    assert pair.wait_for_master() is master


def test_a_slave_that_passes_nobody_on_turns_clients_away_with_a_reason(cluster):
    pair = cluster.start_pair("--pass-clients-on=false")
    _, slave = pair.wait_for_pair()
    peer = connect(slave.host)
    peer.write(native.Hello(client_id=b"id"))
    reason = peer.expect(native.Close, code=native.UNAVAILABLE).text
    complaint = pair.run("send", "queue:q", "--timeout", "500ms", target=["--broker", slave.host]).complaint()
    assert reason != ""
    assert reason in complaint


def test_min_copies_2_confirms_nothing_without_the_slave(cluster):
    master, slave = cluster.start_pair("--min-copies", 2).wait_for_pair()
    cluster.send([b"before"])
    slave.kill()
    cluster.wait_for_broker(master, state="blocked")
    cluster.run("send", "queue:other", "--timeout", "500ms", data=b"refused\n").complaint()
    slave.start()
    cluster.send([b"after"])
    cluster.expect_exactly([b"before", b"after"])


@pytest.mark.parametrize("servers_first", [True, False])
def test_service_returns_after_every_process_is_killed(pair, servers_first):
    pair.send(numbered(100))
    servers = [*pair.nameservers, *pair.brokers.values()]
    for server in servers:
        server.kill()
    for server in servers if servers_first else reversed(servers):
        server.start()
    pair.wait_for_pair()
    pair.expect_exactly(numbered(100))


def test_bench_verifies_its_messages_across_a_kill(pair):
    bench = pair.spawn("bench", "--json", "--duration", "1min", "--in-flight", 64)
    bench.wait_for_log(r"[1-9]\d* received")
    pair.fail_over()
    reports = bench.log.count("\n")
    wait_until(lambda: bench.log.count("\n") > reports, "progress after the kill")
    bench.signal(signal.SIGINT)
    result = json.loads(bench.succeed().output)
    assert result["messages"] > 0
    latency = result["confirm_latency_ms"]
    assert 0 < latency["p50"] <= latency["p99"] <= latency["p99.9"]
    assert result["longest_gap_ms"] > 0
