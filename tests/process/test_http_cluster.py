"""The cluster's workflows, through the API alone."""

import select
import socket

import pytest
from harness import PATIENCE, numbered, wait_until
from test_admin_groups import start_groups
from test_adoption import give_list
from test_nameservers import replace, votes
from web import HTTP_PORT, api, destinations, fetch, path_of


@pytest.fixture
def two(cluster):
    return start_groups(cluster)


def groups_at(broker):
    return {group["name"]: group for group in api(broker, "GET", "cluster")["groups"]}


def streams(broker):
    return {row["destination"]: row for row in api(broker, "GET", "streams")["streams"]}


def readers(broker, stream):
    return [row["name"] for row in api(broker, "GET", "offsets", destination=stream)["consumer_groups"]]


def test_a_slave_shows_the_cluster_as_the_command_does(pair):
    master, slave = pair.wait_for_pair()
    shown, printed = api(slave, "GET", "cluster"), pair.status()
    assert shown["nameservers"] == printed["nameservers"]
    assert shown["groups"][0].keys() == printed["groups"][0].keys()
    assert shown["groups"][0]["master"]["name"] == master.name


def test_a_lone_broker_is_in_no_cluster(lone):
    assert "no name servers" in api(lone, "PUT", "cluster/drain", 409, group="g")["error"]


def test_a_destination_is_created_where_it_is_due(two):
    g, h = two.brokers["g"], two.brokers["h"]

    def create(status=200, **parameters):
        return api(h, "PUT", "cluster/destinations", status, **parameters)

    create(destination="queue:home")
    create(destination="queue:both", groups="all")
    create(destination="queue:away", groups="h")
    create(destination="queue:away")
    assert "no group 'x'" in create(404, destination="queue:no", groups="g,x")["error"]
    create(404, destination="queue:no", groups="g,")
    create(400, destination="topic:no", groups="all")
    create(400, groups="all")
    create(400, destination="queue:no", groups="")
    assert "group g: " in create(400, destination="stream:no", partitions="many")["error"]
    assert [*destinations(g)] == ["queue:both", "queue:home"]
    assert [*destinations(h)] == ["queue:away", "queue:both"]

    create(destination="stream:s", partitions=3, keep_ms=0)
    api(g, "PUT", "offsets", destination="stream:s", name="c")
    create(destination="stream:s", groups="h")
    assert streams(h) == streams(g)
    assert readers(h, "stream:s") == ["c"]


def test_a_group_is_drained_retired_and_brought_back_from_another(two):
    g, h = two.brokers["g"], two.brokers["h"]
    api(h, "PUT", "destinations", destination="stream:s", partitions=2)
    api(h, "PUT", "offsets", destination="stream:s", name="c")
    two.send(numbered(3), "--group", "h")
    api(g, "PUT", "cluster/drain", 404, group="nope")
    for method, route in (("PUT", "drain"), ("DELETE", "drain"), ("POST", "retire")):
        assert "group must name" in api(g, method, f"cluster/{route}", 400)["error"]
    assert "not draining" in api(g, "POST", "cluster/retire", 409, group="h")["error"]

    drain = api(g, "PUT", "cluster/drain", group="h")
    assert (drain["draining"], drain["messages"]) == (True, 3)
    assert drain["created"] == [{"destination": "stream:s", "group": "g"}]
    assert (streams(g)["stream:s"]["partitions"], readers(g, "stream:s")) == (2, ["c"])
    assert api(h, "PUT", "cluster/drain", group="h")["created"] == []
    wait_until(lambda: groups_at(g)["h"]["draining"], "the name server to know")
    assert "no other group" in api(g, "PUT", "cluster/drain", 409, group="g")["error"]

    assert "still has 3" in api(g, "POST", "cluster/retire", 409, group="h")["error"]
    api(g, "POST", "cluster/retire", group="h", force=1)
    assert groups_at(g)["h"]["retired"]
    assert not api(g, "DELETE", "cluster/drain", group="h")["draining"]
    assert not groups_at(g)["h"]["retired"]


def test_a_retirement_is_uncertain_while_a_name_server_is_away(pair):
    master, slave = pair.wait_for_pair()
    api(master, "PUT", "drain")
    pair.nameservers[0].kill()
    answer = api(slave, "POST", "cluster/retire", 503, group="g", timeout_ms=200)
    assert ("not every name server" in answer["error"], answer["uncertain"]) == (True, True)


def test_requests_that_wait_are_bounded_and_end_with_their_caller_or_the_broker(two):
    g = two.brokers["g"]
    two.brokers["h"].kill()
    two.wait_for_group(lambda group: group["master"] is None, name="h")
    wanted = {"destination": "queue:q", "groups": "h,g"}
    assert "group h: " in api(g, "PUT", "cluster/destinations", 503, timeout_ms=0, **wanted)["error"]
    assert "queue:q" in destinations(g)

    def fill():
        request = f"PUT {path_of('cluster/destinations', timeout_ms=600_000, **wanted)} HTTP/1.0\r\n\r\n"
        callers = [socket.create_connection((g.host, HTTP_PORT)) for _ in range(20)]
        for caller in callers:
            caller.sendall(request.encode())
        answered, _, _ = select.select(callers, [], [], PATIENCE)
        assert b" 429 " in answered[0].recv(100)
        return callers

    for caller in fill():
        caller.close()
    wait_until(lambda: fetch(g, "GET", "/api/v1/cluster").status == 200, "room")
    callers = fill()
    g.stop()
    for caller in callers:
        caller.close()


def test_the_master_admits_an_emptied_name_server_when_the_slave_is_asked(pair):
    master, slave = pair.wait_for_pair()
    replace(pair.nameservers[:1])
    wait_until(lambda: "tandemq admit" in groups_at(master)["g"]["remedy"], "the remedy")
    wait_until(
        lambda: fetch(slave, "GET", "/api/v1/destinations").status == 200, "the slave to pass calls on"
    )
    api(slave, "POST", "admit")
    assert votes(api(master, "GET", "cluster")) == [True] * 3


def test_only_the_foremost_broker_adopts_new_name_servers(pair):
    master, slave = pair.wait_for_pair()
    assert "is running as master" in api(slave, "POST", "adopt", 409)["error"]
    slave.kill()
    pair.send(numbered(10))
    for server in (*pair.nameservers, master):
        server.kill()
    for _ in range(3):
        pair.add_nameserver().start()
    del pair.nameservers[:3]
    for broker in (master, slave):
        pair.wait_for_broker(give_list(broker, pair.nameservers).start(), state="no-record")
    assert "has more than" in api(slave, "POST", "adopt", 409, force=1)["error"]
    assert "--force" in api(master, "POST", "adopt", 409)["error"]
    api(master, "POST", "adopt", force=1)
    pair.expect_exactly(numbered(10))


def test_only_the_foremost_stale_broker_is_forced_to_be_master(pair):
    master, slave = pair.wait_for_pair()
    pair.send(numbered(5))
    assert "is running as master" in api(slave, "POST", "force-master", 409)["error"]
    slave.kill()
    pair.send([b"on the master alone"])
    master.kill()
    master.wipe()
    for broker in (master, slave):
        pair.wait_for_broker(broker.start(), state="stale")
    assert "has more than" in api(master, "POST", "force-master", 409)["error"]
    api(slave, "POST", "force-master")
    pair.expect_exactly(numbered(5))
