"""OpenWire on bare sockets: what the broker does about acknowledgements of stale copies and of rolled-back
branches, and about consumers that a client holds back.
Which messages a range means is tested in tests/unit/test_ack_rules.c."""

import openwire as wire
import pytest
from harness import wait_until
from openwire import Client, string, take_again, xid
from web import metric

BODIES = [b"a", b"b", b"c"]


def work(client, name, first, last, count):
    """A branch that acknowledges the range, and sends its own name to the queue `out`."""
    client.step(xid(name), wire.BEGIN)
    client.send(name.encode(), to="out", transaction=xid(name))
    client.acknowledge(first, last, count, transaction=xid(name))
    client.step(xid(name), wire.END)


def prepare(client, name, *acknowledged):
    work(client, name, *acknowledged)
    return client.step(xid(name), wire.PREPARE).type == wire.VOTE


@pytest.mark.parametrize("step", [wire.PREPARE, wire.COMMIT_AT_ONCE])
@pytest.mark.parametrize("flaw", ["first", "last", "count"])
def test_a_stale_range_is_hung_up_on_and_commits_nothing(cluster, lone, flaw, step):
    client, copies, repeats = take_again(lone, BODIES)
    first, last = (copies if flaw == "first" else repeats)[0], (copies if flaw == "last" else repeats)[1]
    work(client, "t", first, last, 3 if flaw == "count" else 2)
    client.write(7, wire.NULL, xid("t"), bytes([step]))
    assert [each for each in client.read_all() if each.request is not None] == []
    client.close()
    lone.process.wait_for_log("stale copies")
    cluster.expect_exactly([], queue="out")
    cluster.expect_exactly(BODIES)


def test_a_client_that_was_hung_up_on_is_let_go_however_much_it_still_asks(lone):
    client, copies, _ = take_again(lone, BODIES)
    work(client, "t", copies[0], copies[1], 2)
    client.write(7, wire.NULL, xid("t"), bytes([wire.PREPARE]))
    client.read_all()
    keep_alive_that_wants_an_answer = wire.frame(bytes([10]) + wire.integer(0) + b"\1")
    client.socket.sendall(keep_alive_that_wants_an_answer * 5000)
    client.close()
    wait_until(lambda: metric(lone, "connections") == 0, "the broker to close the connection")


def test_a_client_that_would_not_reconnect_is_refused_instead(cluster, lone):
    cluster.send(BODIES)
    client = Client(lone)
    client.subscribe()
    a, b, _ = (client.take(wire.DISPATCH) for _ in BODIES)
    assert not prepare(client, "t", a, b, 3)
    client.close()
    cluster.expect_exactly(BODIES)


@pytest.mark.parametrize("kind", [wire.STANDARD, wire.INDIVIDUAL, wire.POISON])
def test_a_stale_acknowledgement_outside_a_transaction_settles_nothing(cluster, lone, kind):
    client, copies, _ = take_again(lone, BODIES)
    assert "does not fit" in client.acknowledge(copies[0], copies[2], 3, kind=kind).text
    client.close()
    cluster.expect_exactly(BODIES)


def test_nor_does_one_that_was_meant_for_the_last_master(pair):
    pair.send(BODIES)
    old = Client(pair.wait_for_pair()[0])
    old.subscribe()
    copy = old.take(wire.DISPATCH)
    client = Client(pair.fail_over()[0], reconnect=True)
    client.subscribe()
    assert "does not fit" in client.acknowledge(copy, copy).text
    client.close()
    pair.expect_exactly(BODIES)


def test_a_range_may_begin_with_what_unfinished_branches_have_taken(cluster, lone):
    client, _, messages = take_again(lone, BODIES)
    for count, last in enumerate(messages, 1):
        assert prepare(client, str(count), messages[0], last, count)
    for name in "123":
        assert client.step(xid(name), wire.COMMIT).exception is None
    client.close()
    cluster.expect_exactly([b"1", b"2", b"3"], queue="out")
    cluster.expect_exactly([])


def test_a_range_may_begin_with_a_message_whose_commit_the_client_has_missed(cluster, lone):
    client, _, (a, b, _) = take_again(lone, BODIES)
    for name, last, count in (("1", a, 1), ("2", b, 2)):
        assert prepare(client, name, a, last, count)
        assert Client(lone, f"recovery {name}").step(xid(name), wire.COMMIT).exception is None
    client.close()
    cluster.expect_exactly([b"c"])


@pytest.mark.parametrize("proof", [None, "reported", "last"])
def test_a_rolled_back_message_counts_in_a_range_only_with_proof(cluster, lone, proof):
    client, _, (a, b, c) = take_again(lone, BODIES)
    assert prepare(client, "undone", a, b, 2)
    client.step(xid("undone"), wire.ROLLBACK)
    if proof == "reported":
        client.acknowledge(a, b, 2, kind=wire.REDELIVERED)
    last, count = (b, 2) if proof == "last" else (c, 3)
    assert prepare(client, "next", a, last, count) == (proof is not None)
    client.step(xid("next"), wire.COMMIT)
    client.close()
    cluster.expect_exactly(BODIES[count if proof else 0 :])


@pytest.mark.parametrize(
    "reason", ["Suppressing duplicate delivery on connection", "Duplicate delivery to a session"]
)
def test_what_a_client_rejects_as_a_duplicate_comes_again(cluster, lone, reason):
    client, _, (repeat,) = take_again(lone, [b"order"])
    cause = b"\1" + string("java.lang.Throwable") + string(reason)
    client.acknowledge(repeat, repeat, kind=wire.POISON, cause=cause)
    assert client.take(wire.DISPATCH).body == b"order"
    client.close()
    cluster.expect_exactly([], queue="ActiveMQ.DLQ")
    cluster.expect_exactly([b"order"])


def give_up(client, message):
    cause = b"\1" + string("java.lang.Throwable") + string("Delivery[7] exceeds redelivery policy limit")
    client.acknowledge(message, message, kind=wire.POISON, cause=cause)


def test_what_a_client_gives_up_on_while_the_disk_is_full_comes_again(cluster, lone):
    cluster.send([b"order"])
    lone.stop()
    lone.command += ["--disk-reserve", "1024GiB"]
    lone.start()
    cluster.browse()
    client = Client(lone)
    client.subscribe()
    message = client.take(wire.DISPATCH)
    assert not prepare(client, "t", message, message, 1)
    give_up(client, message)
    assert client.take(wire.DISPATCH).body == message.body


def test_a_rollback_that_the_broker_has_forced_excuses_a_message_once(cluster, lone):
    cluster.send([b"bad"])
    client = Client(lone)
    client.subscribe()
    message = client.take(wire.DISPATCH)
    assert not prepare(client, "t", message, message, 2)
    give_up(client, message)
    give_up(client, client.take(wire.DISPATCH))
    cluster.expect_exactly([b"bad"], queue="ActiveMQ.DLQ")


def restore_in_a_hold(broker, name):
    """The library's own consumer and the application's, each with a prefetch of 0."""
    client = Client(broker, name, reconnect=True)
    own = wire.nested(122, client.name, wire.long(-1, 1))
    advisories = wire.nested(101, wire.string("ActiveMQ.Advisory.TempQueue"))
    no_local = wire.NULL * 8 + b"\1" + wire.NULL * 9
    client.succeed(5, own, wire.NULL, advisories, wire.integer(0), no_local)
    client.subscribe(prefetch=0)
    return client


def test_a_client_that_never_ends_its_hold_is_nudged_and_then_made_to_reconnect(lone):
    released, puller = restore_in_a_hold(lone, "released"), Client(lone, "puller", reconnect=True)
    consumer = wire.nested(122, released.name, wire.long(1, 1))
    released.succeed(17, wire.queue("q"), wire.NULL, consumer, wire.integer(100), wire.NULL * 3)
    puller.subscribe(prefetch=0)
    held = restore_in_a_hold(lone, "held")
    assert [command.type for command in held.read_all()].count(wire.DISPATCH) == 1
    puller.send(b"after")
    assert released.take(wire.DISPATCH).body == b"after"
