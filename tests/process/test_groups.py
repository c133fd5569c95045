"""Native clients over several groups."""

import collections
import itertools
import json
import re
import signal
import threading

import pytest
import web
from harness import NAMESERVER_PORT, as_input, numbered, wait_until
from raw import Client, ask_nameserver, connect, native, routing
from registrar import ask, queue, stream
from test_library import Scenario


def add_group(cluster, name, *flags):
    broker = cluster.add_broker(name, *flags, group=name).start()
    cluster.wait_for_master(name=name)
    return broker


def holders(cluster, destination):
    """As all name servers have it, or None while they differ."""
    answers = set()
    for nameserver in cluster.nameservers:
        peer = connect(nameserver.host, NAMESERVER_PORT, routing)
        answers.add("".join(group.name for group in ask(peer, destination)))
        peer.close()
    return answers.pop() if len(answers) == 1 else None


def create(cluster, text, groups):
    kind, name = text.split(":")
    for group in groups:
        cluster.receive(0, "--group", group, source=text)
    destination = {"queue": queue, "stream": stream}[kind](name)
    wait_until(lambda: set(groups) <= set(holders(cluster, destination) or ""), f"the route of {text}")


def depth(cluster, group, name):
    row = web.destinations(cluster.brokers[group])[f"queue:{name}"]
    return row["waiting"] + row["unacknowledged"]


def end(receiver):
    receiver.signal(signal.SIGTERM)
    return receiver.succeed().lines


class Load:
    """Feeds a sender numbered lines, 2,000 a second, until it is finished or the receiver has ended."""

    def __init__(self, cluster, receiver, *words, label=b"line"):
        self.sender = cluster.spawn("send", *words)
        self.lines = []
        self.is_finishing = threading.Event()
        self.thread = threading.Thread(target=self._feed, args=(receiver, label), daemon=True)
        self.thread.start()

    def _feed(self, receiver, label):
        while not self.is_finishing.wait(0.01) and receiver.running:
            batch = [b"%s %d" % (label, len(self.lines) + i) for i in range(20)]
            self.lines += batch
            self.sender.write(as_input(batch))

    def finish(self):
        self.is_finishing.set()
        self.thread.join()
        self.sender.succeed()
        return self.lines


@pytest.fixture
def groups(cluster):
    """The lone masters of g and h. Both hold queue:both, and only h holds queue:far."""
    cluster.start_nameservers(1)
    for name in "gh":
        add_group(cluster, name, "--slave-timeout", "300ms")
    create(cluster, "queue:both", "gh")
    create(cluster, "queue:far", "h")
    return cluster


def test_a_queue_that_spans_groups_is_filled_in_turn_and_read_from_all(groups):
    groups.send(numbered(1000), queue="both")
    assert [depth(groups, name, "both") for name in "gh"] == [500, 500]
    assert sorted(groups.browse(queue="both")) == sorted(numbered(1000))
    assert sorted(groups.receive(1000, queue="both")) == sorted(numbered(1000))
    assert [depth(groups, name, "both") for name in "gh"] == [0, 0]
    for destination in ("queue:both", "stream:new"):
        report = json.loads(groups.run("bench", destination, "--count", 20000, "--json").succeed().output)
        assert report["messages"] == 20000


def test_each_destination_lives_where_it_is_listed_or_else_on_the_default_group(groups):
    groups.receive(0, "--durable", "d", source="topic:t")
    for destination in ("queue:far", "queue:new", "topic:t", "queue:one,two"):
        groups.send([destination.encode()], to=destination)
    assert set(web.destinations(groups.brokers["h"])) == {"queue:both", "queue:far"}
    assert groups.receive(1, "--durable", "d", "--group", "g", source="topic:t") == [b"topic:t"]
    assert sorted(groups.receive(4, queue=">")) == [b"queue:far", b"queue:new", *[b"queue:one,two"] * 2]
    assert [(g["name"], g["default"]) for g in groups.status()["groups"]] == [("g", True), ("h", False)]


@pytest.mark.parametrize(
    "name",
    ["keys_keep_their_group_and_order", "transactions_stay_in_one_group", "streams", "many_destinations"],
)
def test_library(groups, name):
    Scenario(groups, name).finish()


def test_a_transacted_listener_commits_in_the_group_of_each_message(groups):
    create(groups, "queue:out", "gh")
    groups.send(numbered(400), queue="both")
    scenario = Scenario(groups, "transacted_listener_works_in_each_group")
    scenario.wait_for_pause()
    wait_until(lambda: [depth(groups, name, "out") for name in "gh"] == [200, 200], "the results")
    scenario.resume()
    scenario.finish()


def test_one_groups_outage_leaves_the_others_working(groups):
    scenario = Scenario(groups, "outlives_one_group")
    scenario.wait_for_pause()
    groups.brokers["h"].kill()
    scenario.resume()
    scenario.wait_for_pause()
    groups.brokers["h"].start()
    groups.wait_for_master(name="h")
    groups.send([b"h is back"], "--group", "h", queue="both")
    scenario.resume()
    scenario.finish()


def test_a_key_that_moves_waits_for_what_it_has_sent_to_its_old_group(groups):
    scenario = Scenario(groups, "a_key_waits_for_its_old_group")
    scenario.wait_for_pause()
    groups.brokers["h"].freeze()
    scenario.resume()
    scenario.wait_for_pause()
    groups.send([b"the route has come"], "--group", "g", queue="far")
    scenario.resume()
    scenario.wait_for_pause()
    groups.send([b"a round trip later"], "--group", "g")
    groups.brokers["h"].thaw()
    scenario.finish()
    stored = [json.loads(line) for line in groups.browse("--json", queue="far")]
    times = {(m["properties"]["JMSXGroupID"], m["body"]): m["timestamp_ms"] for m in stored}
    assert len(times) == 32 and depth(groups, "g", "far") > 0
    assert all(times[key, "0"] <= times[key, "1"] for key, _ in times)


def test_a_consumer_does_not_bring_back_a_queue_that_one_group_has_deleted(groups):
    receiver = groups.spawn("receive", "queue:both")
    groups.send(numbered(2), queue="both")
    receiver.wait_for_lines(2)
    receiver.freeze()
    h = groups.brokers["h"]
    h.kill()
    h.start()
    groups.wait_for_master(name="h")
    groups.nameservers[0].freeze()  # so the route stays as it was
    web.api(h, "DELETE", "destinations", destination="queue:both")
    receiver.thaw()
    wait_until(lambda: web.api(h, "GET", "connections")["connections"], "the receiver to reconnect")
    groups.nameservers[0].thaw()
    wait_until(lambda: holders(groups, queue("both")) == "g", "the route to change")
    groups.send([b"only g"], queue="both")
    wait_until(lambda: receiver.output_ends_with(b"only g\n"), "the message")
    assert "queue:both" not in web.destinations(h)
    groups.send([b"h again"], "--group", "h", queue="both")
    wait_until(lambda: receiver.output_ends_with(b"h again\n"), "the message")
    end(receiver)


def test_known_routes_are_used_while_the_name_servers_are_down(groups):
    receiver = groups.spawn("receive", "queue:both")
    sender = groups.spawn("send", "queue:both")
    sender.write(as_input(numbered(2)))
    receiver.wait_for_lines(2)
    groups.nameservers[0].kill()
    sender.write(as_input(numbered(10, 2)))
    sender.succeed()
    receiver.wait_for_lines(12)
    assert sorted(end(receiver)) == sorted(numbered(12))


def test_a_group_is_added_drained_and_removed_under_load(cluster):
    def wait_for_sends(broker):
        before = web.metric(broker, "broker_queue_arrived_total")
        wait_until(
            lambda: web.metric(broker, "broker_queue_arrived_total") > before, f"sends to {broker.name}"
        )

    def is_passed_over(broker):
        """Each sender has had a further batch delivered, and none of it by way of the broker."""
        before = web.metric(broker, "broker_queue_arrived_total")
        starts = [len(load.lines) for load in loads]
        for load, start in zip(loads, starts, strict=True):
            wait_until(lambda n=start + 20, each=load: len(each.lines) >= n, "another batch")
            batch = set(load.lines[start : start + 20])
            wait_until(lambda lines=batch: lines <= set(receiver.lines), "its delivery")
        return web.metric(broker, "broker_queue_arrived_total") == before

    cluster.start_nameservers()
    old = add_group(cluster, "z")
    receiver = cluster.spawn("receive", "queue:q")
    loads = [
        Load(cluster, receiver, "queue:q"),
        Load(cluster, receiver, "queue:q", "--key", "k", label=b"key"),
    ]
    receiver.wait_for_lines(100)
    new = add_group(cluster, "a")
    assert [g["name"] for g in cluster.status()["groups"] if g["default"]] == ["z"]
    assert web.destinations(new) == {}
    create(cluster, "queue:q", "a")
    wait_for_sends(new)
    assert "drain" in cluster.run("retire", "--group", "z").complaint()
    cluster.run("drain", "--group", "z").succeed()
    wait_until(lambda: is_passed_over(old), "the senders to leave z")
    wait_until(lambda: cluster.run("retire", "--group", "z").code == 0, "z to be empty")
    old.stop()
    for nameserver in cluster.nameservers:
        wait_until(lambda n=nameserver: len(ask_nameserver(n.host).groups) == 1, "z to go")
    wait_for_sends(new)
    sent = [line for load in loads for line in load.finish()]
    receiver.wait_for_lines(len(sent))
    assert sorted(end(receiver)) == sorted(sent)
    assert [(g["name"], g["default"]) for g in cluster.status()["groups"]] == [("a", True)]


def test_a_retired_group_stays_listed_once_its_drain_is_undone(groups):
    def h():
        return next(g for g in ask_nameserver(groups.nameservers[0].host).groups if g.name == "h")

    groups.run("drain", "--group", "h").succeed()
    wait_until(lambda: h().draining, "the drain")
    groups.send([b"anew"], queue="far")
    assert (depth(groups, "g", "far"), depth(groups, "h", "far")) == (1, 0)
    groups.run("retire", "--group", "h").succeed()
    groups.run("drain", "--undo", "--group", "h").succeed()
    wait_until(lambda: not h().record.retired, "the retirement to end")
    groups.brokers["h"].kill()
    wait_until(lambda: not h().brokers, "the broker to go")
    assert holders(groups, queue("far")) == "gh"


def test_undoing_a_retirement_succeeds_only_once_the_record_has_changed(cluster):
    cluster.start_nameservers()
    for name in "gh":
        add_group(cluster, name)
    for command in ("drain", "retire"):
        cluster.run(command, "--group", "h").succeed()
    for nameserver in cluster.nameservers[1:]:
        nameserver.kill()
    undo = ("drain", "--undo", "--group", "h")
    assert cluster.run(*undo, "--timeout", "1s").code != 0
    cluster.nameservers[1].start()
    cluster.run(*undo).succeed()
    assert [group["retired"] for group in cluster.status()["groups"]] == [False, False]


def test_undoing_a_retirement_leaves_the_topics_with_their_subscribers(groups):
    for command in ("drain", "retire"):
        groups.run(command, "--group", "g").succeed()
    groups.wait_for_group(lambda group: group["default"], "the topics to move", "h")
    subscriber = groups.spawn("receive", "topic:news")

    def arrives(line):
        groups.send([line], to="topic:news")
        return line in subscriber.lines

    wait_until(lambda: arrives(b"before"), "the subscription")
    groups.run("drain", "--undo", "--group", "g").succeed()
    groups.wait_for_group(lambda group: not group["draining"] and not group["retired"], "the drain to end")
    assert [group["name"] for group in groups.status()["groups"] if group["default"]] == ["h"]
    groups.send([b"after"], to="topic:news")
    wait_until(lambda: b"after" in subscriber.lines, "the next message")


def test_routes_are_pushed_by_whichever_name_server_is_left(cluster):
    cluster.start_nameservers()
    for name in "gh":
        add_group(cluster, name, "--slave-timeout", "300ms")
    create(cluster, "queue:q", "g")
    receiver = cluster.spawn("receive", "queue:q")
    cluster.send([b"from g"])
    receiver.wait_for_lines(1)
    cluster.nameservers[0].freeze()
    cluster.nameservers[1].kill()
    cluster.send([b"from h"], "--group", "h")
    receiver.wait_for_lines(2)
    assert end(receiver) == [b"from g", b"from h"]


def test_send_accounts_for_each_line_when_one_group_is_lost(groups):
    sender = groups.spawn("send", "queue:both", "--timeout", "2s")
    sender.write(as_input(numbered(2)))
    wait_until(lambda: [depth(groups, name, "both") for name in "gh"] == [1, 1], "a line in each group")
    groups.brokers["h"].freeze()
    sender.write(as_input(numbered(6, 2)))
    assert sender.wait().code in (0, 3), sender.log
    doubted = set()
    for first, last in re.findall(r"lines? (\d+)(?:-(\d+))? unknown", sender.log):
        doubted |= set(range(int(first), int(last or first) + 1))
    in_g = {int(line.split()[1]) + 1 for line in groups.browse("--group", "g", queue="both")}
    assert set(range(3, 9)) - doubted == in_g - {1, 2}


def test_clients_that_a_name_server_has_no_room_for_still_get_their_routes(groups):
    nameserver = groups.nameservers[0]
    nameserver.kill()
    nameserver.command[:0] = ["prlimit", "--nofile=80"]
    nameserver.start()
    groups.wait_for_nameservers()
    crowd = [connect(nameserver.host, NAMESERVER_PORT, routing) for _ in range(41)]
    for peer in crowd:
        peer.write(routing.Watch())
        peer.expect(routing.Layout)
    crowd[-1].read_to_end()
    groups.send(numbered(2), queue="far")
    assert depth(groups, "h", "far") == 2
    nameserver.process.wait_for_log("the limits are 40 clients")


def test_nothing_is_lost_or_doubled_when_each_master_is_killed_in_turn(cluster):
    def wait_for_pair(name, after_epoch=0):
        def is_whole(group):
            return group["slave"] and group["slave"]["in_sync"] and group["epoch"] > after_epoch

        return cluster.wait_for_group(is_whole, "a pair in sync", name)

    policies = cluster.folder / "policies.conf"
    policies.write_text("[stream >]\npartitions = 3\n")
    cluster.start_nameservers()
    for name, number in itertools.product("gh", "12"):
        cluster.add_broker(name + number, "--config", policies, group=name).start()
    for name in "gh":
        wait_for_pair(name)
    create(cluster, "queue:q", "gh")
    create(cluster, "stream:s", "gh")
    member = ["--consumer-group", "readers", "--json"]
    from_queue, from_stream = (
        cluster.spawn("receive", "queue:q"),
        cluster.spawn("receive", "stream:s", *member),
    )
    loads = [Load(cluster, from_queue, "queue:q"), Load(cluster, from_stream, "stream:s")]
    for name in "ghgh":
        for receiver in (from_queue, from_stream):
            receiver.wait_for_lines(len(receiver.lines) + 100)
        group = wait_for_pair(name)
        master = cluster.brokers[group["master"]["name"]]
        master.kill()
        cluster.wait_for_master(group["epoch"], name)
        master.start()
    queued, streamed = (load.finish() for load in loads)
    from_queue.wait_for_lines(len(queued))
    from_stream.wait_for_lines(len(streamed))
    assert sorted(end(from_queue)) == sorted(queued)

    def places(lines):
        messages = map(json.loads, lines)
        return sorted((m["group"], m["partition"], m["offset"], m["body"].encode()) for m in messages)

    seen = places(end(from_stream))
    assert sorted(body for *_, body in seen) == sorted(streamed)
    offsets = collections.defaultdict(list)
    for name, partition, offset, _ in seen:
        offsets[name, partition].append(offset)
    assert len(offsets) == 6 and all(each == list(range(len(each))) for each in offsets.values())
    for name in "gh":
        group = wait_for_pair(name)
        cluster.brokers[group["master"]["name"]].kill()
        cluster.wait_for_master(group["epoch"], name)
    assert places(cluster.receive(len(seen), "--json", source="stream:s")) == seen
    cluster.send(numbered(6, 10**9), to="stream:s")
    later = places(cluster.receive(6, *member, source="stream:s"))
    assert sorted(body for *_, body in later) == numbered(6, 10**9)


def test_receive_starts_where_it_is_told_in_a_stream(lone, cluster):
    cluster.send(numbered(3), to="stream:s")
    assert cluster.receive(2, "--from", 1, "--partition", 0, source="stream:s") == numbered(2, 1)
    assert cluster.receive(1, "--from", "2001-01-01T00:00:00Z", source="stream:s") == numbered(1)
    assert cluster.receive(0, "--from", "end", "--consumer-group", "late", source="stream:s") == []
    cluster.send([b"new"], "--key", "k", to="stream:s")
    [message] = cluster.receive_json(1, "--consumer-group", "late", source="stream:s")
    assert (message["body"], message["offset"], message["properties"]) == ("new", 3, {"JMSXGroupID": "k"})
    for wrong in ("-1", "2030-02-31T00:00:00Z"):
        assert "is not first, end" in cluster.run("receive", "stream:s", "--from", wrong).complaint()
    assert "cannot be part" in cluster.run("send", "queue:q,stream://s", data=b"x\n").complaint()
    assert "are for streams" in cluster.run("receive", "queue:q", "--from", "end").complaint()


@pytest.mark.parametrize(("old", "new"), ["gh", "hg"])
def test_a_consumer_group_is_new_only_if_no_group_has_it(groups, old, new):
    reader = ("--consumer-group", "c", "--from", "end")
    groups.send([b"before its time"], "--group", old, to="stream:s")
    groups.receive(0, *reader, source="stream:s")
    groups.send([b"missed"], "--group", new, to="stream:s")
    create(groups, "stream:s", "gh")
    assert groups.receive(1, *reader, source="stream:s") == [b"missed"]
    fresh = ("--consumer-group", "fresh", "--from", "end")
    groups.receive(0, *fresh, source="stream:s")
    groups.send([b"new"], to="stream:s")
    assert groups.receive(1, *fresh, source="stream:s") == [b"new"]


def test_a_start_offset_does_not_bind_a_consumer_group_that_exists(lone, cluster):
    reader = ("--consumer-group", "c", "--from", 3)
    cluster.send(numbered(5), to="stream:s")
    assert cluster.receive(1, *reader, source="stream:s") == numbered(1, 3)
    cluster.run("create", "stream:s", "--partitions", 2).succeed()
    assert cluster.receive(1, *reader, source="stream:s") == numbered(1, 4)


def test_no_send_to_a_stream_overtakes_a_commit(lone, cluster):
    client = Client(lone)
    for _ in range(5000):
        client.write(native.Send(kind=native.STREAM, name="s", transacted=True), b"committed" * 100)
    client.write(native.Commit(request=1, sequence=1))
    client.write(native.Send(kind=native.STREAM, name="s", sequence=2), b"later")
    assert cluster.receive(5001, source="stream:s").index(b"later") == 5000


def test_a_transaction_keeps_its_key_when_that_moves(groups):
    sender = groups.spawn("send", "queue:far", "--key", "k", "--transaction", 2)
    sender.write(b"1\n2\n3\n")
    wait_until(lambda: depth(groups, "h", "far") == 2, "the first commit")
    groups.run("drain", "--group", "h").succeed()
    wait_until(
        lambda: any(g.draining for g in ask_nameserver(groups.nameservers[0].host).groups), "the drain"
    )
    sender.write(b"4\n")
    sender.succeed()
    assert sorted(groups.receive(4, queue="far")) == [b"1", b"2", b"3", b"4"]


def test_an_idle_receive_does_not_take_a_lost_group_for_empty(groups):
    groups.send([b"here"], "--group", "g", queue="both")
    groups.brokers["h"].kill()
    receiver = groups.run("receive", "queue:both", "--idle", "100ms", "--timeout", "2s")
    assert "group h" in receiver.complaint()
    assert receiver.lines == [b"here"]


def test_a_refused_consumer_is_told_by_which_group(groups):
    groups.run("create", "stream:s", "--groups", "g", "--partitions", 3).succeed()
    groups.run("create", "stream:s", "--groups", "h", "--partitions", 1).succeed()
    create(groups, "stream:s", "gh")
    assert "group h: the stream s has no" in groups.run("receive", "stream:s", "--partition", 2).complaint()
