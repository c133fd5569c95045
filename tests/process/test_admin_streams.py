"""Streams through the HTTP API and the commands on it, in one group."""

import json

import pytest
from harness import numbered
from raw import Client, native
from test_admin_commands import listed, table
from web import api, fetch, scrape

S = "stream:s"


def shown(cluster, stream=S):
    return json.loads(cluster.run("show", stream, "--json").succeed().output)


def consume(cluster, count, group="readers"):
    return cluster.receive(count, "--consumer-group", group, "--from", "first", source=S)


def traits(broker):
    [row] = api(broker, "GET", "streams", destination=S)["streams"]
    return row["partitions"], row["declared"]["keep_ms"], row["declared"]["keep_bytes"]


def test_a_stream_is_created_changed_shown_and_deleted(pair):
    pair.run("create", S, "--partitions", "2", "--keep-for", "2h", "--keep-size", "1MiB").succeed()
    pair.send(numbered(6), to=S)
    pair.run("create", S).succeed()
    pair.run("create", S, "--keep-size", "0").succeed()
    master, _ = pair.fail_over()
    assert traits(master) == (2, 7_200_000, 0)
    partitions = api(master, "GET", "partitions", destination=S)["partitions"]
    assert [(row["first"], row["next"]) for row in partitions] == [(0, 3), (0, 3)]
    size = sum(row["bytes"] for row in partitions)
    assert table(pair.run("streams"))[1:] == [[S, "2", "6", str(size), "2h", "unbounded", "0", "0"]]
    assert "cannot lose any" in pair.run("create", S, "--partitions", "1").complaint()
    pair.run("create", S, "--partitions", "3", "--keep-for", "policy").succeed()
    assert traits(master) == (3, None, 0)

    assert "by age and size" in pair.run("purge", S).complaint()
    refused = pair.run("delete", S, data=b"no\n")
    assert ("nothing was done" in refused.complaint(), b"keeps 6 messages" in refused.output) == (True, True)
    pair.run("delete", S, "--yes").succeed()
    assert listed(pair, "streams") == []
    assert "does not exist" in pair.run("show", S).complaint()
    assert "does not exist" in pair.run("delete", S, "--yes").complaint()


def test_a_consumer_groups_lag_is_shown_and_its_offset_set(cluster, lone):
    cluster.send(numbered(10), to=S)
    assert consume(cluster, 4) == numbered(4)
    assert api(lone, "GET", "offsets", destination=S)["consumer_groups"] == [
        {"name": "readers", "lag": 6, "members": 0, "offsets": [4]}
    ]
    assert table(cluster.run("show", S))[-1] == ["readers", "6", "4"]
    scraped = scrape(lone)
    assert scraped("consumer_group_lag", 'stream="s",consumer_group="readers"') == 6
    assert scraped("stream_messages") == scraped("broker_stream_messages") == 10

    for to, lag in [("end", 0), ("first", 10), ("7", 3)]:
        cluster.run("seek", S, "--consumer-group", "readers", "--to", to).succeed()
        assert shown(cluster)["streams"][0]["lag"] == lag
    reader = cluster.spawn("receive", S, "--consumer-group", "readers")
    reader.wait_for_lines(3)
    assert reader.lines == numbered(3, start=7)
    api(lone, "PUT", "offsets", 409, destination=S, name="readers", to="first")
    api(lone, "DELETE", "offsets", 409, destination=S, name="readers")
    api(lone, "DELETE", "destinations", 409, destination=S)

    cluster.run("seek", S, "--consumer-group", "new", "--to", "end").succeed()
    assert "needs a name" in cluster.run("delete", S, "--consumer-group", "", "--yes").complaint()
    cluster.run("delete", S, "--consumer-group", "new").succeed()
    assert [group["name"] for group in shown(cluster)["consumer_groups"]] == ["readers"]


def test_a_streams_consumer_is_listed_with_what_it_holds_and_has_yet_to_read(cluster, lone):
    cluster.send(numbered(10), to=S)
    client = Client(lone)
    client.subscribe(3, name="s", kind=native.STREAM)
    client.take(3)
    [row] = listed(cluster, "consumers")
    assert (row["destination"], row["unacknowledged"], row["waiting"]) == (S, 3, 7)
    assert row["peer"].startswith("127.")
    assert row["oldest_age_ms"] >= 0


@pytest.mark.parametrize(
    "fields",
    [
        {"partition": 2},
        {"partition": 1, "durable": "g"},
        {"start": native.AT_OFFSET, "start_at": 1},
        {"durable": "g" * 256},
    ],
)
def test_a_refused_subscription_creates_no_stream(cluster, lone, fields):
    client = Client(lone)
    client.write(native.Subscribe(subscription=1, name="s", kind=native.STREAM, prefetch=1, **fields))
    assert client.read().code == native.INVALID
    assert listed(cluster, "streams") == []


def test_bad_requests_change_nothing(cluster, lone):
    cluster.run("create", S, "--partitions", "2").succeed()
    before = shown(cluster)
    for method, route, parameters, status, words in [
        ("PUT", "destinations", {"partitions": 0}, 400, "at least one"),
        ("PUT", "destinations", {"partitions": 1025}, 400, "up to 1024"),
        ("PUT", "destinations", {"partitions": 3, "keep_ms": "-1"}, 400, "keep_ms must be"),
        ("PUT", "destinations", {"keep_ms": 2**62}, 400, "100 years"),
        ("PUT", "destinations", {"destination": "queue:q", "partitions": 2}, 400, "only a stream"),
        ("PUT", "destinations", {"destination": "stream:"}, 400, "name"),
        ("PUT", "destinations", {"destination": "stream:absent", "existing": 1}, 404, "does not exist"),
        ("PUT", "destinations", {"destination": "queue:absent", "existing": 1}, 404, "does not exist"),
        ("GET", "partitions", {"destination": "queue:s"}, 400, "only a stream"),
        ("GET", "messages", {}, 400, "for queues"),
        ("PUT", "offsets", {"to": "first"}, 400, "name is required"),
        ("PUT", "offsets", {"name": "g", "to": "middle"}, 400, "first, end or"),
        ("PUT", "offsets", {"name": "g", "to": 0}, 400, "with its partition"),
        ("PUT", "offsets", {"name": "g", "to": 1, "partition": 0}, 400, "up to 0"),
        ("PUT", "offsets", {"name": "g", "to": 0, "partition": 2}, 400, "up to 1"),
        ("DELETE", "offsets", {"name": "g"}, 404, "no consumer group"),
    ]:
        assert words in api(lone, method, route, status, **{"destination": S} | parameters)["error"]
    assert "no other group" in api(lone, "PUT", "drain", 409)["error"]
    assert "--keep-for" in cluster.run("create", S, "--keep-for", "soon").complaint()
    assert "out of range" in cluster.run("create", S, "--keep-size", "9000000TiB").complaint()
    assert (shown(cluster), listed(cluster, "destinations")) == (before, [])


def test_streams_are_exported_and_imported(cluster, lone):
    streams = [{"name": f"s{n}", "partitions": 1, "keep_ms": None, "keep_bytes": n} for n in range(1200)]
    streams[0] = {"name": "s", "partitions": 3, "keep_ms": 5000, "keep_bytes": None}
    for _ in range(2):
        answer = api(lone, "POST", "definitions", body={"tandemq_definitions": 1, "streams": streams})
        assert answer["imported"]["streams"] == len(streams)
    assert len(listed(cluster, "streams")) == len(streams)
    for bad, status in [
        (streams[0] | {"partitions": 4}, 409),
        ({"name": "t", "partitions": 0}, 400),
        ({"name": "t", "keep_ms": "1h"}, 400),
        ({"name": "first"}, 400),
    ]:
        document = {"tandemq_definitions": 1, "streams": [{"name": "first"}, bad]}
        assert "nothing is imported" in api(lone, "POST", "definitions", status, body=document)["error"]
    assert api(lone, "GET", "definitions")["streams"] == streams


@pytest.fixture
def secured(cluster, tmp_path):
    """A lone broker whose users all have the password `secret`."""
    (tmp_path / "password").write_text("secret")
    cluster.client_flags = ["--user", "admin", "--password-file", tmp_path / "password"]
    return cluster.start_lone("--admin-password-file", tmp_path / "password")


def test_each_request_needs_its_right_on_the_stream(cluster, secured):
    def ask(user, method, route, status=200, **parameters):
        return api(secured, method, route, status, login=(user, "secret"), **parameters)

    for name, rights in [("reader", {"read": S}), ("writer", {"write": S}), ("watcher", {"monitor": True})]:
        ask("admin", "POST", "users", name=name, body={"password": "secret", **rights})
    ask("admin", "PUT", "destinations", destination="stream:hidden")
    ask("writer", "PUT", "destinations", destination=S)
    assert [ask(user, "GET", "streams")["total"] for user in ("reader", "watcher")] == [1, 2]
    for route in ("streams", "partitions", "offsets"):
        ask("watcher", "GET", route, destination="stream:hidden")
        for stream in ("stream:hidden", "stream:absent"):
            ask("reader", "GET", route, 403, destination=stream)
    ask("reader", "PUT", "offsets", destination=S, name="g", to="end")
    for user in ("writer", "watcher"):
        ask(user, "PUT", "offsets", 403, destination=S, name="g", to="first")
        ask(user, "DELETE", "offsets", 403, destination=S, name="g")
    for user in ("reader", "writer", "watcher"):
        ask(user, "PUT", "destinations", 403, destination=S, keep_ms=1)
        ask(user, "DELETE", "destinations", 403, destination=S)
        ask(user, "PUT", "drain", 403)
        ask(user, "POST", "retire", 403)


def test_a_signing_key_is_set_kept_and_never_shown(cluster, secured, tmp_path):
    def has_key():
        return listed(cluster, "users")[0]["has_signing_key"]

    key = "an unmistakable key"
    (tmp_path / "key").write_text(key + "\n")
    cluster.run("users", "add", "shop", "--no-password", "--signing-key-file", tmp_path / "key").succeed()
    cluster.run("users", "change", "shop", "--read", S).succeed()
    export = cluster.run("export").succeed().output
    cluster.run("import", "-", data=export).succeed()
    assert has_key()
    too_long = {"signing_key": key * 20}
    refusal = api(secured, "PATCH", "users", 400, too_long, ("admin", "secret"), name="shop")["error"]
    users = fetch(secured, "GET", "/api/v1/users", login=("admin", "secret")).text
    assert key not in "".join([export.decode(), refusal, users, secured.process.log])
    cluster.run("users", "change", "shop", "--no-signing-key").succeed()
    assert not has_key()
