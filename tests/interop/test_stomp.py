"""STOMP in ActiveMQ's dialect."""

import time

import pytest
from harness import PATIENCE

VERSIONS = ["1.0", "1.1", "1.2"]


def rest_of(stomper, queue):
    """What the queue holds, in front of a marker."""
    client = stomper()
    client.send(queue, ".", priority="0")
    client.subscribe(queue)
    return "".join(iter(lambda: client.letters(1), "."))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_message_keeps_its_headers(stomper, name, version):
    client = stomper(version=version)
    assert client.welcome.headers["version"] == version
    sent = {
        "destination": f"/queue/{name}",
        "persistent": "true",
        "priority": "7",
        "type": "order",
        "correlation-id": "c1",
        "reply-to": "/topic/replies",
        "expires": str(int(time.time() + 3600) * 1000),
        "mine": "é",
        "content-type": "text/plain",
    }
    if version != "1.0":
        sent["odd"] = "a:b\\c\nd"
    client.call("SEND", dict(sent), b"hello")
    client.subscribe(sent["destination"])
    got = client.next()
    assert (got.body, got.headers["subscription"]) == (b"hello", "s")
    assert {key: got.headers.get(key) for key in sent} == sent


@pytest.mark.parametrize(
    "written",
    [
        " /queue/{} ",
        "/queue/{}?consumer.prefetchSize=1",
        "{}",
        pytest.param("/queue/other, /queue/{} ", marks=pytest.mark.only_tandemq),
    ],
)
def test_a_destination_can_be_written_loosely(stomper, name, written):
    stomper().send(written.format(name), "a")
    assert rest_of(stomper, f"/queue/{name}") == "a"


@pytest.mark.parametrize(
    ("header", "sent", "delivered"),
    [
        ("priority", "-1", "0"),
        ("priority", "15", "9"),
        ("JMSXUserID", "root", None),
        ("amq-msg-type", "bytes", "bytes"),
    ],
)
def test_a_header_is_corrected_dropped_or_kept(stomper, name, header, sent, delivered):
    client = stomper()
    client.send(f"/queue/{name}", "a", **{header: sent})
    client.subscribe(f"/queue/{name}")
    assert client.next().headers.get(header) == delivered


def test_a_length_makes_a_body_bytes(stomper, name):
    client = stomper()
    client.subscribe(f"/queue/{name}")
    # ActiveMQ keeps no order between messages that are persistent and those that are not.
    headers = {"destination": f"/queue/{name}", "content-length": 3, "persistent": "true"}
    client.call("SEND", headers, b"\0\xff\0")
    client.send(f"/queue/{name}", "t")
    assert [(f.body, f.headers.get("content-length")) for f in client.take(2)] == [
        (b"\0\xff\0", "3"),
        (b"t", None),
    ]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("ack", "rest"), [("auto", ""), ("client", "C"), ("client-individual", "AC")])
def test_an_ack_covers_what_its_mode_says(stomper, name, version, ack, rest):
    client = stomper(version=version)
    client.send(f"/queue/{name}", "abc")
    client.subscribe(f"/queue/{name}", ack)
    frames = client.take(3)
    if ack != "auto":
        client.settle(frames[1])
    client.close()
    assert rest_of(stomper, f"/queue/{name}").upper() == rest


def test_a_nack_dead_letters_that_message(stomper, name):
    client = stomper()
    client.send(f"/queue/{name}", "ab", test=name)
    client.subscribe(f"/queue/{name}", "client-individual")
    client.settle(client.next(), "NACK")
    client.next()
    client.subscribe("/queue/ActiveMQ.DLQ", id="dead", selector=f"test = '{name}'")
    dead = client.next()
    assert (dead.body, dead.headers["original-destination"]) == (b"a", f"/queue/{name}")


@pytest.mark.only_tandemq
def test_a_cumulative_ack_reaches_past_what_a_transaction_holds(stomper, name):
    client = stomper()
    client.send(f"/queue/{name}", "abc")
    client.subscribe(f"/queue/{name}", "client")
    frames = client.take(3)
    client.call("BEGIN", {"transaction": "t"})
    client.settle(frames[1], "NACK", transaction="t")
    client.settle(frames[2])
    client.close()
    assert rest_of(stomper, f"/queue/{name}").upper() == "B"


def test_prefetch_bounds_what_is_unacknowledged(stomper, name):
    slow = stomper()
    slow.send(f"/queue/{name}", "ab")
    slow.subscribe(f"/queue/{name}", "client", **{"activemq.prefetchSize": 1})
    assert slow.letters(1) == "a"
    assert rest_of(stomper, f"/queue/{name}") == "b"


@pytest.mark.parametrize(("ending", "rest"), [("COMMIT", "x"), ("ABORT", "A")])
def test_a_transaction_covers_sends_and_acks(stomper, name, ending, rest):
    client = stomper()
    client.send(f"/queue/{name}", "a")
    client.subscribe(f"/queue/{name}", "client")
    client.call("BEGIN", {"transaction": "t"})
    client.settle(client.next(), transaction="t")
    client.send(f"/queue/{name}.out", "x", transaction="t")
    client.call(ending, {"transaction": "t"})
    assert client.attempt("COMMIT", {"transaction": "t"}).cmd == "ERROR"
    client.close()
    assert rest_of(stomper, f"/queue/{name}").upper() + rest_of(stomper, f"/queue/{name}.out") == rest


def test_wildcards_and_composites_name_several_destinations(stomper, name):
    client = stomper()
    client.subscribe(f"/topic/{name}.*.>")
    client.send(f"/topic/{name}", "x")
    client.send(f"/queue/{name},/topic/{name}.a.b", "a")
    assert client.next().headers["destination"] == f"/topic/{name}.a.b"
    assert rest_of(stomper, f"/queue/{name}") == "a"


def test_a_selector_reads_headers_as_the_type_that_it_compares_them_with(stomper, name):
    client = stomper()
    client.subscribe(f"/topic/{name}", selector="size > 9 AND urgent = TRUE AND colour = '07'")
    for letter, size, colour in [("x", "8", "07"), ("y", "10", "7"), ("a", "10", "07")]:
        client.send(f"/topic/{name}", letter, size=size, colour=colour, urgent="true")
    assert client.letters(1) == "a"
    assert (
        client.attempt("SUBSCRIBE", {"destination": "/queue/q", "id": "bad", "selector": "size >"}).cmd
        == "ERROR"
    )


def test_a_durable_subscription_collects_until_it_is_deleted(stomper, name):
    durable = {"activemq.subscriptionName": "mine"}
    first = stomper(client_id=name)
    first.subscribe(f"/topic/{name}", **durable)
    assert stomper(client_id=name).welcome.cmd == "ERROR"
    first.close()
    stomper().send(f"/topic/{name}", "a")
    client = stomper(client_id=name)
    client.subscribe(f"/topic/{name}", **durable)
    assert client.letters(1) == "a"
    client.call("UNSUBSCRIBE", {"id": "s"})
    client.send(f"/topic/{name}", "x")
    client.call("UNSUBSCRIBE", {"id": "s", **durable})
    client.subscribe(f"/topic/{name}", **durable)
    client.send(f"/topic/{name}", "b")
    assert client.letters(1) == "b"


def test_a_reply_reaches_a_temporary_queue(stomper, name):
    asker, server = stomper(), stomper()
    asker.subscribe("/temp-queue/replies")
    asker.send(f"/queue/{name}", "q", **{"reply-to": "/temp-queue/replies"})
    server.subscribe(f"/queue/{name}")
    reply_to = server.next().headers["reply-to"]
    assert reply_to.startswith("/remote-temp-queue/")
    server.send(reply_to, "a")
    assert asker.next().headers["destination"] == "/temp-queue/replies"


def test_priority_expiry_and_delay_decide_the_order(stomper, name):
    client = stomper()
    client.send(f"/queue/{name}", "x", expires="1")
    client.send(f"/queue/{name}", "c", AMQ_SCHEDULED_DELAY="300", priority="1")
    client.send(f"/queue/{name}", "b", priority="2")
    client.send(f"/queue/{name}", "a", priority="8")
    client.subscribe(f"/queue/{name}")
    assert client.letters(3) == "abc"


def test_a_browser_is_told_where_the_queue_ends(stomper, name):
    client = stomper()
    client.send(f"/queue/{name}", "ab")
    client.subscribe(f"/queue/{name}", browser="true")
    assert client.letters(2) == "ab"
    end = client.next().headers
    assert (end["browser"], end["destination"]) == ("end", f"/queue/{name}")
    assert rest_of(stomper, f"/queue/{name}") == "ab"


def test_heart_beats_come_as_agreed(stomper):
    client = stomper(heartbeats=(5000, 500), heart_beat_receive_scale=100.0)
    assert client.welcome.headers["heart-beat"] == "500,5000"
    client.heartbeats.get(timeout=PATIENCE)


@pytest.mark.only_tandemq
def test_a_transaction_with_a_refused_part_does_not_commit(stomper, name):
    client = stomper()
    client.call("BEGIN", {"transaction": "t"})
    client.send(f"/queue/{name}", "x", transaction="t")
    assert client.attempt("SEND", {"destination": "/queue/a.*", "transaction": "t"}).cmd == "ERROR"
    assert "rolled back" in client.attempt("COMMIT", {"transaction": "t"}).headers["message"]
    assert rest_of(stomper, f"/queue/{name}") == ""


def test_a_browser_shows_what_a_consumer_holds(stomper, name):
    client, browser = stomper(), stomper()
    client.send(f"/queue/{name}", "abcd")
    client.subscribe(f"/queue/{name}", "client", **{"activemq.prefetchSize": 2})
    assert client.letters(2) == "ab"
    browser.subscribe(f"/queue/{name}", browser="true")
    assert browser.letters(4) == "abcd"
    assert browser.next().headers["browser"] == "end"


@pytest.mark.only_tandemq
def test_a_durable_no_local_subscription_hides_only_its_own_connections_sends(stomper, name):
    durable = {"activemq.subscriptionName": name, "activemq.noLocal": "true"}
    first = stomper(client_id=name)
    first.subscribe(f"/topic/{name}", **durable)
    first.send(f"/topic/{name}", "a")
    first.close()
    second = stomper(client_id=name)
    second.send(f"/topic/{name}", "b")
    second.subscribe(f"/topic/{name}", **durable)
    second.send(f"/topic/{name}", "c")
    stomper().send(f"/topic/{name}", "d")
    assert second.letters(2) == "bd"
