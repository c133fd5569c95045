"""Moves, replays and purges among declared queues, message groups, limits and other calls."""

import concurrent.futures
import socket

import pika
import pytest
from harness import PATIENCE, numbered, wait_until
from web import HTTP_PORT, api, destinations


@pytest.fixture
def channel(lone):
    with pika.BlockingConnection(pika.ConnectionParameters(lone.host)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel


def dead_letters_to(queue):
    return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}


def waiting(broker, queue):
    return destinations(broker)[f"queue:{queue}"]["waiting"]


def drain(channel, queue):
    return list(iter(lambda: channel.basic_get(queue, auto_ack=True)[2], None))


def start_with_policies(cluster, tmp_path, text):
    (tmp_path / "broker.conf").write_text(text)
    return cluster.start_lone("--config", str(tmp_path / "broker.conf"))


def test_a_declared_time_to_live_applies_to_moved_messages(cluster, lone, channel):
    channel.queue_declare("work")
    channel.queue_declare("retry", arguments={"x-message-ttl": 20} | dead_letters_to("work"))
    cluster.send(numbered(3))
    assert api(lone, "POST", "move", destination="queue:q", to="queue:retry")["moved"] == 3
    wait_until(lambda: waiting(lone, "work") == 3, "the messages to expire")
    assert drain(channel, "work") == numbered(3)


@pytest.mark.parametrize("overflow", ["drop-head", "reject-publish"])
@pytest.mark.parametrize("limit", [{"x-max-length": 2}, {"x-max-length-bytes": 13}])
def test_a_move_stops_at_a_declared_length(cluster, lone, channel, overflow, limit):
    channel.queue_declare("short", arguments=limit | {"x-overflow": overflow})
    cluster.send(numbered(5))
    error = api(lone, "POST", "move", 409, destination="queue:q", to="queue:short")["error"]
    assert "after moving 2" in error
    assert (drain(channel, "short"), cluster.browse()) == (numbered(2), numbered(3, 2))


def test_policies_apply_to_moved_messages_but_drop_none(cluster, tmp_path):
    policies = "[queue r]\nmax-messages = 2\nwhen-full = drop-oldest\nmax-ttl = 30min\n"
    lone = start_with_policies(cluster, tmp_path, policies)
    cluster.send(numbered(5))
    assert "is full" in api(lone, "POST", "move", 409, destination="queue:q", to="queue:r")["error"]
    assert (cluster.browse(queue="r"), cluster.browse()) == (numbered(2), numbered(3, 2))
    assert all(each["expires_ms"] for each in api(lone, "GET", "messages", destination="queue:r")["messages"])


def test_a_replay_skips_declared_queues_that_are_full_or_gone(lone, channel):
    channel.queue_declare("dead")
    for queue in ("gone", "short"):
        channel.queue_declare(queue, arguments={"x-max-length": 1} | dead_letters_to("dead"))
        for body in (b"1", b"2"):
            channel.basic_publish("", queue, body)
            channel.basic_reject(channel.basic_get(queue)[0].delivery_tag, requeue=False)
    channel.queue_delete("gone")
    wait_until(lambda: waiting(lone, "dead") == 4, "the dead letters")
    answer = api(lone, "POST", "replay", destination="queue:dead")
    assert answer == {"moved": 1, "skipped": 3, "complete": True}
    assert "queue:gone" not in destinations(lone)
    assert (drain(channel, "short"), drain(channel, "dead")) == ([b"1"], [b"1", b"2", b"2"])


def test_a_move_takes_the_group_of_a_stuck_consumer(cluster, lone, channel):
    send = b"SEND\ndestination:/queue/q\npersistent:true\nJMSXGroupID:g\n\n%s\0"
    with socket.create_connection((lone.host, 61613), PATIENCE) as stomp:
        stomp.sendall(b"CONNECT\naccept-version:1.2\nhost:/\n\n\0" + b"".join(send % x for x in numbered(4)))
        wait_until(lambda: "queue:q" in destinations(lone) and waiting(lone, "q") == 4, "the messages")
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("q", lambda *_: None)
    wait_until(lambda: waiting(lone, "q") == 3, "a delivery")
    answer = api(lone, "POST", "move", destination="queue:q", to="queue:r")
    assert answer == {"moved": 3, "skipped": 0, "complete": True}
    assert cluster.browse(queue="r") == numbered(3, 1)


def test_a_move_leaves_what_comes_later_alone(lone, channel, cluster):
    """Each moved message comes straight back, behind the rest."""
    channel.queue_declare("mirror", arguments={"x-message-ttl": 0} | dead_letters_to("q"))
    cluster.send(numbered(15000))
    answer = api(lone, "POST", "move", destination="queue:q", to="queue:mirror")
    assert answer == {"moved": 15000, "skipped": 0, "complete": True}
    wait_until(lambda: waiting(lone, "q") == 15000, "all to come back")


def test_a_stream_of_quick_calls_does_not_hold_up_a_move(cluster, lone):
    cluster.send(numbered(3000))
    quick = b"GET /nothing HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with (
        concurrent.futures.ThreadPoolExecutor() as pool,
        socket.create_connection((lone.host, HTTP_PORT), PATIENCE) as busy,
    ):
        move = pool.submit(api, lone, "POST", "move", destination="queue:q", to="queue:r")
        for _ in range(20000):
            busy.sendall(quick)
            assert busy.recv(65536)
            if move.done():
                break
        assert move.done()
        assert move.result()["moved"] == 3000


def test_a_broker_stops_cleanly_amid_calls(cluster):
    lone = cluster.start_lone("--memory-limit", "1MiB")
    cluster.send(numbered(30000))
    callers = [socket.create_connection((lone.host, HTTP_PORT), PATIENCE) for _ in range(4)]
    requests = [b"GET /api/v1/messages?selector=a%3D1&", b"POST /api/v1/move?to=queue:r&"] * 2
    for caller, request in zip(callers, requests, strict=True):
        caller.sendall(request + b"destination=queue:q HTTP/1.1\r\nHost: localhost\r\n\r\n")
    wait_until(lambda: "queue:r" in destinations(lone), "the move to begin")
    for caller in callers[:2]:
        caller.close()
    lone.stop()
    for caller in callers[2:]:
        caller.close()
    lone.start()
    cluster.wait_for_master()
    assert sorted(cluster.browse() + cluster.browse(queue="r")) == sorted(numbered(30000))
