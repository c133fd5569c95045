"""Topics, selectors, wildcards, composite destinations and virtual topics, through the `tandemq` command."""

import signal

from harness import wait_until
from raw import Client, native


def subscribe(cluster, topic, name, *flags):
    assert cluster.receive(0, "--durable", name, *flags, source=f"topic:{topic}") == []


def take(cluster, count, topic, name, *flags):
    return cluster.receive(count, "--durable", name, *flags, source=f"topic:{topic}")


def listen(cluster, topic, *flags):
    """Returns a receiver once its subscription exists, which the arrival of a probe shows."""
    receiver = cluster.spawn("receive", f"topic:{topic}", *flags)

    def has_a_probe():
        cluster.send([b"probe"], to=f"topic:{topic}")
        return receiver.lines

    wait_until(has_a_probe, "the subscription")
    return receiver


def heard(receiver):
    wait_until(lambda: receiver.output.endswith(b"the end\n"), "the marker")
    receiver.signal(signal.SIGTERM)
    return [line for line in receiver.succeed().lines[:-1] if line != b"probe"]


def test_each_subscriber_gets_what_is_sent_while_it_is_there(cluster, lone):
    cluster.send([b"too early"], to="topic:t")
    receivers = [listen(cluster, "t"), listen(cluster, "t")]
    cluster.send([b"a", b"b", b"the end"], to="topic:t")
    assert [heard(receiver) for receiver in receivers] == [[b"a", b"b"]] * 2
    assert cluster.browse(queue="t") == []


def test_a_subscriber_misses_nothing_in_a_failover(pair):
    receiver = listen(pair, "t")
    receiver.freeze()
    pair.send([b"before"], to="topic:t")
    pair.fail_over()
    pair.send([b"after", b"the end"], to="topic:t")
    receiver.thaw()
    assert heard(receiver) == [b"before", b"after"]


def test_a_durable_subscription_collects_until_it_is_deleted(pair):
    selector = ("--selector", "keep")
    subscribe(pair, "t", "d", *selector)
    pair.send([b"a", b"b"], "--property", "keep:bool=true", to="topic:t")
    pair.fail_over()
    pair.send([b"unselected"], to="topic:t")
    pair.send([b"c", b"dropped"], "--property", "keep:bool=true", to="topic:t")
    assert take(pair, 3, "t", "d", *selector) == [b"a", b"b", b"c"]
    pair.run("unsubscribe", "--durable", "d").succeed()
    assert pair.run("unsubscribe", "--durable", "d").complaint()
    subscribe(pair, "t", "d", *selector)
    pair.send([b"new"], "--property", "keep:bool=true", to="topic:t")
    assert take(pair, 1, "t", "d", *selector) == [b"new"]


def test_a_selector_takes_its_matches_and_leaves_the_rest(cluster, lone):
    for number in range(4):
        cluster.send([b"%d" % number], f"--property=n:int={number}", "--property=region=eu")
    assert cluster.browse("--selector", "n > 1") == [b"2", b"3"]
    assert cluster.receive(2, "--selector", "region LIKE 'e_' AND n % 2 = 1") == [b"1", b"3"]
    assert "selector" in cluster.run("receive", "queue:q", "--selector", "n >").complaint()
    cluster.expect_exactly([b"0", b"2"])


def test_wildcards_match_topics_and_queues_and_name_the_source(cluster, lone):
    subscribe(cluster, "a.*", "star")
    subscribe(cluster, "a.>", "arrow")
    for name in ("a.b.c", "b.c", "a.b"):
        cluster.send([name.encode()], to=f"topic:{name}")
        cluster.send([name.encode()], queue=name)
    assert take(cluster, 2, "a.>", "arrow") == [b"a.b.c", b"a.b"]
    [published] = cluster.receive_json(1, "--durable", "star", source="topic:a.*")
    assert (published["destination"], published["body"]) == ("topic:a.b", "a.b")
    queued = cluster.receive_json(2, queue="a.>")
    assert {message["destination"] for message in queued} == {"queue:a.b.c", "queue:a.b"}
    cluster.expect_exactly([b"b.c"], queue="b.c")


def test_a_composite_name_sends_to_and_takes_from_each_part(cluster, lone):
    subscribe(cluster, "t", "d")
    cluster.send([b"copied"], queue="a,b,topic://t")
    assert take(cluster, 1, "t", "d") == [b"copied"]
    copies = cluster.receive_json(2, queue="a,b")
    assert sorted((m["destination"], m["body"]) for m in copies) == [
        ("queue:a", "copied"),
        ("queue:b", "copied"),
    ]


def test_a_virtual_topic_fills_each_consumer_queue(cluster, lone):
    queues = ["Consumer.A.VirtualTopic.orders", "Consumer.B.VirtualTopic.orders"]
    for queue in [*queues, "Consumer.A.VirtualTopic.other"]:
        cluster.receive(0, queue=queue)
    cluster.send([b"a", b"b"], to="topic:VirtualTopic.orders")
    for queue in queues:
        cluster.expect_exactly([b"a", b"b"], queue=queue)
    cluster.expect_exactly([], queue="Consumer.A.VirtualTopic.other")


def test_an_exclusive_consumer_gets_everything_until_it_leaves(cluster, lone):
    exclusive = cluster.spawn("receive", "queue:q", "--exclusive", "--count", 5)
    cluster.send([b"first"])
    exclusive.wait_for_lines(1)
    other = Client(lone)
    other.subscribe(prefetch=10)
    cluster.send([b"1", b"2", b"3", b"4"])
    assert exclusive.succeed().lines == [b"first", b"1", b"2", b"3", b"4"]
    cluster.send([b"afterwards"])
    other.expect(native.Deliver)
    assert other.body == b"afterwards"
