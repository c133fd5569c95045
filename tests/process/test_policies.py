"""The sections of a broker's config file that give destinations their limits and dead-letter rules."""

import json

import pytest
from harness import as_input, numbered, wait_until
from raw import Client, native
from web import metric


def config(cluster, text, name="broker"):
    path = cluster.folder / f"{name}.conf"
    path.write_text(text)
    return "--config", path


def wait_for_trimming(cluster, kept, queue="q"):
    """A send is confirmed without waiting for the oldest messages to be dropped."""
    wait_until(lambda: len(cluster.browse(queue=queue)) <= kept, f"the trimming of {queue}")


@pytest.mark.parametrize("when_full", ["refuse", "hold"])
def test_a_full_queue_refuses_a_native_sender_until_it_drains(cluster, when_full):
    cluster.start_lone(*config(cluster, f"[queue q]\nmax-messages = 3\nwhen-full = {when_full}\n"))
    refusal = cluster.run("send", "queue:q", data=as_input(numbered(4))).complaint()
    assert "full" in refusal
    assert "lines 1-3 confirmed, line 4 failed" in refusal
    cluster.send(numbered(4), queue="other")
    assert cluster.receive(2) == numbered(2)
    cluster.send([b"fits"])
    assert cluster.browse() == [b"line 2", b"fits"]


def test_a_connection_at_a_limit_is_told_why_and_clears_it_by_acknowledging(cluster):
    client = Client(cluster.start_lone(*config(cluster, "[queue q]\nmax-size = 1KiB\n")))
    client.send(1, b"x" * 1024)
    client.wait_confirmed(1)
    client.subscribe(prefetch=1)
    delivery = client.expect(native.Deliver)
    client.send(2, b"refused")
    assert "the queue q is full" in client.expect(native.Refuse, sequence=2, code=native.LIMIT).text
    assert client.call(native.Settle, subscription=1, ids=[delivery.id]) == native.OK
    assert client.call(native.Unsubscribe, subscription=1) == native.OK
    client.send(3, b"stored", refused=2)
    client.wait_confirmed(3)
    assert cluster.browse() == [b"stored"]


def test_all_matching_sections_apply_in_order(cluster):
    text = """
[queue a.>]
max-messages = 3
when-full = drop-oldest
[queue a.*.short]
max-messages = 1
[topic b]
max-messages = 1
when-full = drop-oldest
"""
    cluster.start_lone(*config(cluster, text))
    for queue, kept in {"a.long": 3, "a.b.short": 1, "b": 5}.items():
        cluster.send(numbered(5), queue=queue)
        wait_for_trimming(cluster, kept, queue)
        assert cluster.browse(queue=queue) == numbered(5)[-kept:]


def test_dead_letters_go_where_the_policy_says(cluster):
    text = "[queue >]\ndead-letter-queue = dead.{}\n[queue off]\ndead-letter-queue = off\n"
    cluster.start_lone(*config(cluster, text + "[queue brief]\nmax-ttl = 1ms\n"))
    for queue in ("q", "off"):
        cluster.send([b"bad"], queue=queue)
        cluster.receive(1, "--reject", "why", queue=queue)
    cluster.send([b"stale"], "--ttl", "1h", queue="brief")
    assert cluster.receive(1, queue="dead.brief") == [b"stale"]
    kept = {queue: cluster.browse(queue=queue) for queue in ("dead.q", "dead.off", "off", "ActiveMQ.DLQ")}
    assert kept == {"dead.q": [b"bad"], "dead.off": [], "off": [], "ActiveMQ.DLQ": []}


def test_brokers_with_different_files_hold_the_same_messages(cluster):
    strict = "[queue q]\nmax-messages = 2\nwhen-full = drop-oldest\n[queue bad]\ndead-letter-queue = dead.a\n"
    lax = "[queue q]\nmax-messages = 4\nwhen-full = drop-oldest\n[queue bad]\ndead-letter-queue = dead.b\n"
    cluster.start_nameservers()
    first = cluster.add_broker("a", *config(cluster, strict, "a")).start()
    cluster.wait_for_master()
    cluster.add_broker("b", *config(cluster, lax, "b")).start()
    assert cluster.wait_for_pair()[0] is first

    def work(name):
        cluster.send([name + line for line in numbered(3)])
        cluster.send([name], queue="bad")
        cluster.receive(1, "--reject", "why", queue="bad")

    def contents():
        return [cluster.browse(queue=queue) for queue in ("q", "dead.a", "dead.b")]

    work(b"a ")
    wait_for_trimming(cluster, 2)
    under_a = [[b"a line 1", b"a line 2"], [b"a "], []]
    assert contents() == under_a
    cluster.fail_over()
    assert contents() == under_a
    work(b"b ")
    wait_for_trimming(cluster, 4)
    under_b = [[b"a line 2", b"b line 0", b"b line 1", b"b line 2"], [b"a "], [b"b "]]
    assert contents() == under_b
    assert cluster.receive(2) == under_b[0][:2]  # or the stricter master would drop them
    cluster.fail_over()
    assert contents() == [under_b[0][2:], *under_b[1:]]


@pytest.mark.parametrize(
    ("setting", "kept"), [("", [b"rejected"]), ("true", [b"rejected", b"expired"]), ("false", [])]
)
def test_one_key_decides_on_both_deaths_of_non_persistent_messages(cluster, setting, kept):
    text = f"[queue >]\ndead-letter-non-persistent = {setting}\n" if setting else ""
    broker = cluster.start_lone(*config(cluster, text))
    cluster.send([b"rejected"], "--non-persistent")
    cluster.receive(1, "--reject", "no")
    cluster.send([b"expired"], "--non-persistent", "--ttl", "1ms")
    wait_until(lambda: cluster.browse() == [], "the expiry")
    assert cluster.browse(queue="ActiveMQ.DLQ") == kept
    for reason in ("rejected", "expired"):
        assert metric(broker, "dropped_total", f'reason="{reason}"') == (reason.encode() not in kept)
        if reason.encode() not in kept:
            broker.process.wait_for_log(rf"dropped messages \({reason}\): 1, because .* the queue q")


def test_the_status_names_a_subscriber_that_falls_behind(cluster):
    cluster.start_pair("--register-interval", "200ms")
    cluster.receive(0, "--durable", "absent", source="topic:t")
    cluster.send([b"x" * 1000] * 3000, to="topic:t")

    def laggards(group):
        return [entry for entry in group["slow_subscribers"] if entry["messages"] == 3000]

    [entry] = laggards(cluster.wait_for_group(laggards, "the slow subscriber"))
    assert "absent" in json.dumps(entry)
    wait_until(lambda: b"absent" in cluster.run("status").succeed().output, "the status to name it")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[queue q]\nmax-mesages = 1\n", "max-mesages"),
        ("[queue q]\nwhen-full = explode\n", "explode"),
        ("[stream q]\nmax-messages = 1\n", "max-messages"),
        ("[river q]\nmax-messages = 1\n", "river"),
        ("[queue queue:a]\n", "without queue:"),
        ("[queue a.#]\n", "a wildcard must be"),
        ("[topic a*]\n", "a wildcard must be"),
        ("[queue ^orders]\n", "regular expression"),
        ("[queue .*]\n", "regular expression"),
        ("[queue orders\\..+]\n", "regular expression"),
        ("[queue (a|b)]\n", "regular expression"),
        ("[topic orders$]\n", "regular expression"),
        ("[queue orders.[0-9]+]\n", "regular expression"),
        ("[queue @shop:orders]\n", "virtual host"),
        ("[queue orders..x]\n", "empty word"),
        ("[queue a.>.b]\n", "must be the last word"),
        ("[queue orders.]\n", "write orders.>"),
        ("[bridge b]\nto-brokers = 127.0.0.1\nqueues = a, ^b\n", "regular expression"),
        ("[bridge b]\nto-brokers = 127.0.0.1\ntopics = >.a\n", "must be the last word"),
        ("[queue a]\ndead-letter-queue = queue:dead\n", "without queue:"),
        ("[queue a]\ndead-letter-queue = none\n", "write off"),
        ("[bridge b]\nto-brokers = 127.0.0.1\nqueues = a, queue:b\n", "without queue:"),
        ("[bridge b]\nto-brokers = 127.0.0.1 ;127.0.0.2\nqueues = a\n", "commas"),
    ],
)
def test_a_bad_section_stops_the_broker_and_says_where(cluster, text, complaint):
    broker = cluster.add_broker("lone", *config(cluster, text)).start()
    assert complaint in broker.process.complaint()
    assert "broker.conf" in broker.process.log
