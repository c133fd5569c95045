"""Priority, delay, expiry, body types, dead letters and browsing, through the `tandemq` command."""

import json
import time

import pytest
from harness import as_input, numbered, wait_until
from raw import Client, native

DEAD = "ActiveMQ.DLQ"


def test_higher_priorities_come_first(cluster, lone):
    for priority in (0, 4, 9):
        cluster.send([b"first", b"second"], "--priority", priority)
    got = [(message["priority"], message["body"]) for message in cluster.receive_json(6)]
    assert got == [(priority, body) for priority in (9, 4, 0) for body in ("first", "second")]


def test_a_delayed_message_waits_where_it_can_be_cancelled(cluster, lone):
    cluster.send([b"cancelled"], "--delay", "1h")
    assert cluster.browse(queue="TandemQ.Scheduled") == [b"cancelled"]
    assert cluster.receive(1, queue="TandemQ.Scheduled") == [b"cancelled"]
    assert cluster.browse(queue="TandemQ.Scheduled") == []
    sent = time.time()
    cluster.send([b"late"], "--delay", "300ms")
    assert cluster.receive(1) == [b"late"]
    assert time.time() - sent >= 0.299  # the broker counts whole milliseconds


def test_an_expired_message_is_dead_lettered_with_its_origin(cluster, lone):
    cluster.send([b"stale"], "--ttl", "1ms")
    cluster.send([b"fresh"], "--ttl", "1h")
    [dead] = cluster.receive_json(1, queue=DEAD)
    assert (dead["body"], dead["expires_ms"]) == ("stale", None)
    assert (dead["death"]["reason"], dead["death"]["origin"]) == ("expired", "queue:q")
    [fresh] = cluster.receive_json(1)
    assert (fresh["expires_ms"] - fresh["timestamp_ms"], fresh["death"]) == (3_600_000, None)


def test_a_rejected_message_is_dead_lettered_with_its_cause(cluster, lone):
    cluster.send([b"a", b"b", b"kept"])
    assert cluster.receive(2, "--reject", 'no "such" order') == [b"a", b"b"]
    deaths = [message["death"] for message in cluster.receive_json(2, queue=DEAD)]
    assert deaths == [{"reason": "rejected", "origin": "queue:q", "cause": 'no "such" order'}] * 2
    cluster.expect_exactly([b"kept"])


def test_a_line_is_text_only_if_it_is_utf8(cluster, lone):
    texts = [b"", b"plain\0\t", "\u00e9\u20ac\U0001f600".encode()]
    others = [b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"cut \xe2\x82"]
    cluster.send(texts + others)
    cluster.send([b"plain"], "--bytes")
    assert [message["body_type"] for message in cluster.receive_json(9)] == ["text"] * 3 + ["bytes"] * 6


def test_a_browse_is_whole_past_its_prefetch_and_changes_nothing(cluster, lone):
    assert cluster.browse() == []
    cluster.send(numbered(5000))
    assert cluster.browse() == numbered(5000)
    assert cluster.browse("--count", 2) == numbered(2)
    assert cluster.receive_json(1)[0]["redelivered"] is False


def test_a_browse_that_loses_its_connection_fails(cluster, scripted):
    browser = cluster.spawn("browse", "queue:q", target=scripted.target)
    peer = scripted.welcome()
    subscription = peer.expect(native.Subscribe, browse=True).subscription
    peer.write(native.Subscribed(subscription=subscription))
    peer.write(native.Deliver(subscription=subscription, id=1), b"shown")
    browser.wait_for_lines(1)
    peer.close()
    assert "the browse is incomplete" in browser.complaint()
    assert (browser.code, browser.lines) == (1, [b"shown"])


def test_a_deletion_whose_answer_was_lost_succeeds(cluster, scripted):
    command = cluster.spawn("unsubscribe", "--durable", "d", "--client-id", "c", target=scripted.target)
    first = scripted.welcome()
    first.expect(native.Forget, durable="d", client_id="c")
    first.close()
    second = scripted.welcome()
    second.write(native.Done(request=second.expect(native.Forget).request, code=native.NOT_FOUND))
    command.succeed()


def test_what_a_later_broker_adds_is_shown_as_other(cluster, scripted):
    receiver = cluster.spawn("receive", "queue:q", "--json", target=scripted.target)
    peer = scripted.welcome()
    subscription = peer.expect(native.Subscribe).subscription
    peer.write(native.Subscribed(subscription=subscription))
    item = native.Properties(items=[native.Property(name="n", integer=1)]).SerializeToString()
    properties = native.Properties(body_type=300, compressed=True).SerializeToString() + item
    death = native.Death(reason=77, kind=77, name="x", cause="a\nb")
    peer.write(
        native.Deliver(
            subscription=subscription, id=1, properties_size=len(properties), priority=99, death=death
        ),
        properties,
    )
    receiver.wait_for_lines(1)
    message = json.loads(receiver.lines[0])
    assert (message["body_type"], message["compressed"], message["priority"]) == ("other", True, 9)
    assert message["death"] == {"reason": "other", "origin": "other:x", "cause": "a\nb"}
    assert message["properties"] == {"n": 1}


def test_a_message_that_is_requeued_in_a_loop_is_dead_lettered_at_the_limit(cluster, lone):
    cluster.send([b"poison"])
    client = Client(lone)
    client.subscribe(prefetch=1)
    for earlier in range(20):
        delivery = client.expect(native.Deliver, deliveries=earlier)
        client.write(native.Settle(subscription=1, ids=[delivery.id], requeue=True))
    [dead] = cluster.receive_json(1, queue=DEAD)
    assert (dead["body"], dead["death"]["reason"]) == ("poison", "delivery-limit")
    assert cluster.browse() == []


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["send", "queue:q", "--priority", "10"], "--priority"),
        (["send", "queue:q", "--ttl", "0s"], "--ttl"),
        (["receive", "topic:t", "--client-id", "c"], "--client-id needs --durable"),
        (["receive", "topic:t", "--durable", "a\nb"], "printable"),
        (["receive", "queue:q", "--reject", "x" * 513], "512 bytes"),
        (["browse", "queue:q", "--idle", "1s"], "--idle"),
        (["unsubscribe"], "needs --durable"),
    ],
)
def test_a_bad_flag_is_refused_before_connecting(cluster, words, complaint):
    process = cluster.run(*words, data=as_input([b"a"]), target=["--broker", next(cluster.hosts)])
    assert complaint in process.complaint()
    assert process.code == 2


def test_a_time_to_live_counts_from_the_commit(cluster, lone):
    """A later message with the same time to live expires while the transaction is open."""
    client = Client(lone)
    client.subscribe(prefetch=1)
    client.send(0, b"slow", transacted=True, ttl_ms=500)
    assert client.call(native.Settle, subscription=1) == native.OK
    cluster.send([b"clock"], "--ttl", "500ms", queue="clock")
    wait_until(lambda: cluster.browse(queue="ActiveMQ.DLQ") == [b"clock"], "an expiry")
    client.post(native.Commit, sequence=1)
    assert {type(client.read()), type(client.read())} == {native.Done, native.Deliver}


@pytest.mark.parametrize(
    ("name", "value"), [("JMSXGroupID", {"flag": True}), ("JMSXGroupSeq", {"real": 0.5})]
)
def test_a_message_group_of_an_unfit_type_is_refused(lone, name, value):
    properties = native.Properties(items=[native.Property(name=name, **value)]).SerializeToString()
    client = Client(lone)
    client.send(1, properties, properties_size=len(properties))
    assert name in client.expect(native.Refuse, code=native.INVALID).text
