"""Queues, consumers and transactions, frame by frame, on a broker that runs alone."""

import pytest
from harness import numbered
from raw import Client, connect, native


def bodies(deliveries):
    return [body for _, body in deliveries]


def ids(deliveries):
    return [header.id for header, _ in deliveries]


def consumer(broker, prefetch, **fields):
    client = Client(broker)
    client.subscribe(prefetch, **fields)
    return client


def test_competing_consumers_share_the_messages(cluster, lone):
    first, second = consumer(lone, 5), consumer(lone, 5)
    cluster.send(numbered(10))
    shares = bodies(first.take(5)), bodies(second.take(5))
    assert sorted(shares[0] + shares[1]) == numbered(10)
    assert all(share == sorted(share) for share in shares)


def test_prefetch_bounds_what_a_consumer_holds(cluster, lone):
    cluster.send(numbered(5))
    client = consumer(lone, 2)
    held = client.take(2)
    assert cluster.receive(1) == [b"line 2"]
    client.write(native.Settle(subscription=1, ids=ids(held[:1])))
    assert bodies(client.take(1)) == [b"line 3"]
    cluster.expect_exactly([b"line 4"])


def test_prefetch_bytes_bound_what_a_consumer_holds(cluster, lone):
    lines = [line.ljust(1000) for line in numbered(4)]
    cluster.send(lines)
    client = consumer(lone, 100, prefetch_bytes=1500)
    assert bodies(client.take(2)) == lines[:2]
    cluster.expect_exactly(lines[2:])


@pytest.mark.parametrize(("cumulative", "left"), [(False, [0, 1, 3]), (True, [3])])
def test_an_acknowledgement_removes_what_it_covers(cluster, lone, cumulative, left):
    cluster.send(numbered(4))
    client = consumer(lone, 4)
    third = ids(client.take(4))[2]
    assert client.call(native.Settle, subscription=1, ids=[third], cumulative=cumulative) == native.OK
    assert client.call(native.Settle, subscription=1, ids=[third]) == native.NOT_HELD
    assert client.call(native.Unsubscribe, subscription=1) == native.OK
    cluster.expect_exactly([numbered(4)[index] for index in left])


def test_requeued_messages_regain_their_places(cluster, lone):
    cluster.send(numbered(6))
    client = consumer(lone, 3)
    held = ids(client.take(3))
    client.write(native.Settle(subscription=1, ids=[held[2], held[0]], requeue=True))
    again = client.take(2)
    assert bodies(again) == [b"line 0", b"line 2"]
    assert all(header.redelivered and header.deliveries == 1 for header, _ in again)


def test_only_seen_messages_count_as_delivered(cluster, lone):
    cluster.send(numbered(3))
    client = consumer(lone, 3)
    assert client.call(native.Unsubscribe, subscription=1, seen=ids(client.take(3))[:1]) == native.OK
    marks = [(message["redelivered"], message["deliveries"]) for message in cluster.receive_json(3)]
    assert marks == [(True, 1), (False, 0), (False, 0)]


def test_a_closed_connection_returns_its_messages(cluster, lone):
    cluster.send([b"held"])
    client = consumer(lone, 1)
    client.take(1)
    client.close()
    [message] = cluster.receive_json(1)
    assert (message["body"], message["redelivered"]) == ("held", True)


def test_a_silent_client_is_removed_and_a_busy_application_is_not(cluster):
    broker = cluster.start_lone("--client-timeout", "1s")
    idle = cluster.spawn("send", "queue:other")
    idle.write(b"first\n")
    assert cluster.receive(1, queue="other") == [b"first"]
    cluster.send([b"held"])
    silent = Client(broker, heartbeat_ms=100)
    silent.subscribe(1)
    silent.take(1)
    assert cluster.receive(1) == [b"held"]
    assert all(isinstance(header, native.Close) for header in silent.read_to_end())
    broker.process.wait_for_log(str(silent.socket.getsockname()[1]))
    assert broker.process.log.count("it is silent") == 1
    idle.succeed()


def test_held_messages_are_taken_back_after_a_reconnect(cluster, lone):
    cluster.send(numbered(4))
    client = consumer(lone, 3)
    gone, taken, kept = ids(client.take(3))
    client = Client(lone, client.client_id, resume=True)
    assert cluster.receive(1) == [b"line 0"]
    rival = consumer(lone, 1)
    assert ids(rival.take(1)) == [taken]
    answer = client.subscribe(2, held=[gone, taken, kept])
    assert (answer.gone, answer.taken) == ([gone], [taken])
    assert bodies(client.take(1)) == [b"line 3"]
    assert client.call(native.Settle, subscription=1, ids=[kept]) == native.OK


def test_a_repeated_send_is_stored_once_even_after_it_was_consumed(cluster, lone):
    client = Client(lone)
    client.send(1, b"once")
    client.wait_confirmed(1)
    assert cluster.receive(1) == [b"once"]
    client = Client(lone, client.client_id, resume=True)
    client.send(1, b"once")
    client.wait_confirmed(1)
    cluster.expect_exactly([])


def test_a_client_that_said_goodbye_is_forgotten(lone):
    client = Client(lone)
    client.write(native.Goodbye())
    client.read_to_end()
    peer = connect(lone.host)
    peer.write(native.Hello(client_id=client.client_id, resume=True))
    peer.expect(native.Close, code=native.FORGOTTEN)


def test_sends_behind_a_refusal_fail_until_the_sender_knows(cluster, lone):
    client = Client(lone)
    client.send(1, b"stored")
    client.send(2, b"refused", name="")
    client.send(3, b"behind")
    client.send(4, b"informed", refused=2)
    client.expect(native.Confirm, sequence=1)
    client.expect(native.Refuse, sequence=2, code=native.INVALID)
    client.expect(native.Refuse, sequence=3, code=native.AFTER_REFUSAL)
    client.expect(native.Confirm, sequence=4)
    cluster.expect_exactly([b"stored", b"informed"])


def test_a_transaction_is_invisible_until_it_commits(cluster, lone):
    client = Client(lone)
    client.send(0, b"dropped", transacted=True)
    assert client.call(native.Rollback) == native.OK
    client.send(0, b"committed", transacted=True)
    cluster.expect_exactly([])
    assert client.call(native.Commit, sequence=1) == native.OK
    cluster.expect_exactly([b"committed"])


def test_a_refused_send_fails_its_whole_transaction(cluster, lone):
    client = Client(lone)
    client.send(0, b"good", transacted=True)
    client.send(0, b"bad", name="", transacted=True)
    assert client.call(native.Commit, sequence=1) == native.INVALID
    cluster.expect_exactly([])


def test_non_persistent_messages_keep_their_order_among_the_others(cluster, lone):
    client = Client(lone)
    for number, line in enumerate(numbered(100)):
        client.send(number + 1, line, non_persistent=number % 3 == 0)
    client.wait_confirmed(100)
    messages = cluster.receive_json(100)
    assert [message["body"].encode() for message in messages] == numbered(100)
    assert [message["persistent"] for message in messages] == [number % 3 != 0 for number in range(100)]


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_lone_broker_keeps_its_messages_across_a_restart(cluster, lone, ending):
    cluster.send(numbered(100), "--property", "kept=yes")
    assert cluster.receive(40) == numbered(40)
    getattr(lone, ending)()
    lone.start()
    assert cluster.receive_json(1)[0]["properties"] == {"kept": "yes"}
    cluster.expect_exactly(numbered(59, 41))


def test_a_backlog_far_beyond_the_memory_limit_is_paged_and_kept(cluster):
    broker = cluster.start_lone("--memory-limit", "16MiB")
    lines = [line.ljust(2000, b".") for line in numbered(50_000)]
    cluster.send(lines)
    broker.kill()
    broker.start()
    cluster.expect_exactly(lines)
