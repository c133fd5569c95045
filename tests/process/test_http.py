"""The HTTP API, the health checks and the metrics."""

import concurrent.futures
import socket
import time

import pytest
import raw
from harness import PATIENCE, numbered, wait_until
from raw import native
from web import HTTP_PORT, OPERATIONS, api, destinations, fetch, metric, scrape

DLQ = "queue:ActiveMQ.DLQ"


def reject_all(broker, queue, count):
    client = raw.Client(broker)
    client.subscribe(count, queue)
    ids = [header.id for header, _ in client.take(count)]
    assert client.call(native.Settle, subscription=1, ids=ids, reject=True, cause="no stock") == native.OK
    client.close()


def test_only_the_master_passes_its_check(pair):
    master, slave = pair.wait_for_pair()
    assert [fetch(broker, "GET", "/healthz").status for broker in (master, slave)] == [200, 200]
    assert [fetch(broker, "HEAD", "/healthz/master").status for broker in (master, slave)] == [200, 503]
    for broker, role in ((master, "master"), (slave, "slave")):
        status = api(broker, "GET", "status")
        assert (status["role"], status["in_sync"], status["serving"]) == (role, True, role == "master")
        assert status["master"] == {"name": master.name, "host": master.host}
        assert metric(broker, "serving") == (role == "master")
        assert metric(broker, "disk_free_bytes") > 0
    pair.nameservers[1].kill()
    wait_until(lambda: metric(master, "nameservers_reachable") == 2, "the loss to show")
    assert [each["reachable"] for each in api(master, "GET", "status")["nameservers"]] == [True, False, True]


def test_a_switchover_keeps_what_the_api_has_changed(pair):
    master, slave = pair.wait_for_pair()
    pair.send(numbered(5))
    api(master, "PUT", "destinations", destination="topic:t")
    api(master, "POST", "move", destination="queue:q", to="queue:r", limit=2)
    assert slave.name in api(master, "POST", "switchover")["result"]
    wait_until(lambda: fetch(slave, "GET", "/healthz/master").status == 200, "the new master")
    assert {name: row["waiting"] for name, row in destinations(slave).items()} == {
        "queue:q": 3,
        "queue:r": 2,
        "topic:t": 0,
    }


def test_a_change_that_cannot_be_committed_is_not_answered_as_done(pair):
    master, slave = pair.wait_for_pair()
    for server in (*pair.nameservers, slave):
        server.freeze()
    api(master, "PUT", "destinations", 503, destination="queue:q")
    assert fetch(master, "GET", "/healthz/master").status == 503


def test_destinations_are_created_listed_purged_and_deleted(cluster, lone):
    for name in ("queue:b", "queue:A", "topic:c", "queue:b"):
        api(lone, "PUT", "destinations", destination=name)
    cluster.send(numbered(5), queue="b")
    consumer = raw.Client(lone)
    consumer.subscribe(2, "b")
    consumer.take(2)
    assert list(destinations(lone)) == ["queue:A", "queue:b", "topic:c"]
    assert list(destinations(lone, offset=1, limit=1)) == ["queue:b"]
    assert list(destinations(lone, match="a")) == ["queue:A"]
    row = destinations(lone)["queue:b"]
    assert [row[key] for key in ("waiting", "unacknowledged", "consumers", "arrived")] == [3, 2, 1, 5]
    assert row["bytes"] == metric(lone, "broker_queue_bytes") >= 5 * len("line 0")
    [slow] = api(lone, "GET", "consumers")["consumers"]
    assert (slow["destination"], slow["unacknowledged"], slow["waiting"]) == ("queue:b", 2, 3)
    assert "still has a consumer" in api(lone, "DELETE", "destinations", 409, destination="queue:b")["error"]
    assert api(lone, "DELETE", "messages", destination="queue:b") == {"purged": 3}
    assert metric(lone, "queue_departed_total", 'queue="b"') == 3

    [connection] = [
        each for each in api(lone, "GET", "connections")["connections"] if each["peer"] == slow["peer"]
    ]
    api(lone, "DELETE", "connections", id=connection["id"])
    assert "an operator" in consumer.expect(native.Close).text
    api(lone, "DELETE", "connections", 404, id=connection["id"])
    assert cluster.browse(queue="b") == numbered(2)
    api(lone, "DELETE", "destinations", destination="queue:b")
    api(lone, "DELETE", "destinations", 404, destination="queue:b")
    assert list(destinations(lone)) == ["queue:A", "topic:c"]


def test_a_durable_subscription_is_listed_and_deleted(cluster, lone):
    cluster.run("receive", "topic:t", "--durable", "audit", "--idle", "1ms").succeed()
    cluster.send([b"a"], to="topic:t")
    [row] = [row for row in api(lone, "GET", "destinations")["destinations"] if row["subscription"]]
    assert (row["subscription"]["name"], row["waiting"]) == ("audit", 1)
    assert metric(lone, "queue_waiting", 'subscription="audit"') == 1
    api(lone, "DELETE", "subscriptions", name="audit")
    api(lone, "DELETE", "subscriptions", 404, name="audit")


def test_browsing_shows_messages_and_takes_none(cluster, lone):
    long = ("x" + "é" * 40000).encode()
    cluster.send([b"plain"], "--property", "kind=order")
    cluster.send([b"\xff\xfe", long])
    answer = api(lone, "GET", "messages", destination="queue:q")
    plain, binary, cut = answer["messages"]
    assert answer["complete"]
    assert (plain["body"], plain["properties"]) == ("plain", {"kind": "order"})
    assert binary["body_base64"] == "//4="
    assert (cut["body"].encode(), cut["body_size"]) == (long[:65535], len(long))
    assert api(lone, "GET", "messages", destination="queue:q", selector="kind = 'order'")["messages"] == [
        plain
    ]
    assert api(lone, "GET", "messages", destination="queue:q", limit=1) == {
        "messages": [plain],
        "complete": False,
    }
    assert not any(message["redelivered"] for message in cluster.receive_json(3))


def test_dead_letters_go_back_to_where_they_died(cluster, lone):
    for queue in "ab":
        cluster.send([queue.encode()] * 2, "--property", f"from_queue={queue}", queue=queue)
        reject_all(lone, queue, 2)
    cluster.send([b"never died"], to=DLQ)
    death = api(lone, "GET", "messages", destination=DLQ)["messages"][0]["death"]
    assert death == {"reason": "rejected", "origin": "queue:a", "cause": "no stock"}
    chosen = api(lone, "POST", "replay", destination=DLQ, selector="from_queue = 'b'")
    assert chosen == {"moved": 2, "skipped": 0, "complete": True}
    assert api(lone, "POST", "replay", destination=DLQ) == {"moved": 2, "skipped": 1, "complete": True}
    for queue in "ab":
        got = cluster.receive_json(2, queue=queue)
        assert [(m["body"], m["death"], m["deliveries"]) for m in got] == [(queue, None, 0)] * 2
    [left] = cluster.receive_json(1, source=DLQ)
    assert (left["body"], left["redelivered"]) == ("never died", False)


def test_a_move_of_a_backlog_that_a_kill_cuts_short_loses_and_doubles_nothing(cluster):
    lines = numbered(60000)
    master, _ = cluster.start_pair("--memory-limit", "1MiB").wait_for_pair()
    cluster.send(lines)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(api, master, "POST", "move", destination="queue:q", to="queue:r")
        wait_until(lambda: "queue:r" in destinations(master), "the move to begin")
        master, _ = cluster.fail_over()
    assert api(master, "POST", "move", destination="queue:q", to="queue:r")["complete"]
    cluster.expect_exactly([])
    cluster.expect_exactly(lines, queue="r")


def test_the_age_of_a_backlog_on_disk_is_known_after_a_restart(cluster):
    lone = cluster.start_lone("--memory-limit", "1MiB")
    cluster.send([b"first"])
    first_was_sent = time.time()
    cluster.send(numbered(20000))

    def is_old_enough():
        least = time.time() - first_was_sent - 0.002
        return metric(lone, "queue_oldest_age_seconds") >= least

    assert is_old_enough()
    scraped = scrape(lone)
    assert 0 < scraped("commit_seconds_count") == scraped("commit_seconds_bucket", "+Inf")
    lone.stop()
    lone.start()
    cluster.wait_for_master()
    wait_until(is_old_enough, "the age")
    api(lone, "DELETE", "messages", destination="queue:q")
    scraped = scrape(lone)
    assert scraped("queue_oldest_age_seconds") == scraped("broker_queue_messages") == 0


@pytest.mark.parametrize(
    ("method", "route", "parameters", "status", "words"),
    [
        ("PUT", "destinations", {}, 400, "queue:NAME"),
        ("PUT", "destinations", {"destination": "q"}, 400, "queue:NAME"),
        ("PUT", "destinations", {"destination": "queue:" + "x" * 256}, 400, "255 bytes"),
        ("PUT", "destinations", {"destination": "queue:a\nb"}, 400, "printable"),
        ("DELETE", "messages", {"destination": "queue:q\0x"}, 400, "malformed"),
        ("DELETE", "messages", {"destination": "queue:q", "selector": "a = 1"}, 400, "'selector' is unknown"),
        ("DELETE", "messages", {"destination": "topic:q"}, 400, "only a queue"),
        ("DELETE", "messages", {"destination": "queue:q", "vhost": "other"}, 404, "does not exist"),
        ("DELETE", "subscriptions", {"name": "x" * 2000, "client_id": "y" * 2000}, 400, "255 bytes"),
        ("GET", "messages", {"destination": "queue:q", "selector": "a = = 1"}, 400, "selector"),
        ("GET", "messages", {"destination": "queue:q", "limit": 1001}, 400, "up to 1000"),
        ("GET", "destinations", {"offset": -1}, 400, "a number"),
        ("POST", "move", {"destination": "queue:q", "to": "queue:q"}, 400, "another queue"),
        ("POST", "move", {"destination": "queue:q", "to": "topic:t"}, 400, "must be a queue"),
        ("POST", "move", {"destination": "queue:q", "to": "queue:a,b"}, 400, ""),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(
    cluster, lone, method, route, parameters, status, words
):
    cluster.send([b"kept"])
    assert words in api(lone, method, route, status, **parameters)["error"]
    assert list(destinations(lone)) == ["queue:q"]
    assert [(m["body"], m["redelivered"]) for m in cluster.receive_json(1)] == [("kept", False)]


def test_a_repeated_parameter_is_refused(cluster, lone):
    cluster.send([b"kept"])
    response = fetch(lone, "DELETE", "/api/v1/messages?destination=queue:q&destination=queue:r")
    assert (response.status, "repeated" in response.text) == (400, True)
    assert cluster.browse() == [b"kept"]


def test_pages_of_other_sites_can_neither_change_nor_read(cluster):
    lone = cluster.start_lone("--http-names", "mq.example")
    for method, path in OPERATIONS:
        for origin in ("http://other.example", "null", f"http://{lone.host}:8080"):
            assert fetch(lone, method, path, {"Origin": origin}).status == 403
        rebound = {"Host": "other.example:8161", "Origin": "http://other.example:8161"}
        assert fetch(lone, method, path, rebound).status == (403 if path.startswith("/api/") else 200)
        own = {"Host": "mq.example:8161", "Origin": "http://mq.example:8161"}
        assert fetch(lone, method, path, own).status in (200, 400, 409) or "connections" in path


def test_what_is_not_a_request_harms_nobody(lone):
    assert fetch(lone, "GET", "/../etc/passwd").status == 404
    assert fetch(lone, "PATCH", "/api/v1/status").status == 405
    assert fetch(lone, "POST", "/api/v1/switchover", body=b"x" * 300000).status == 400
    idle = [socket.create_connection((lone.host, HTTP_PORT), PATIENCE) for _ in range(140)]
    assert idle[0].recv(1) == b""
    assert fetch(lone, "GET", "/healthz").status == 200
    for number, connection in enumerate(idle[-100:]):
        connection.sendall([b"\0\xff\r\n\r\n", b"GET /metrics HTTP/1.1\r\n\r\n" * 50, b"GET /"][number % 3])
    for connection in idle:
        connection.close()

    def answers():
        try:
            return fetch(lone, "GET", "/healthz").status == 200
        except ConnectionError:
            return False

    wait_until(answers, "room for a connection")
    lone.stop()
