"""A bridge's message is stored once, whatever else the far side stores before it is sent again."""

import pytest
from bridged import config, section, start_site, wait_for_bridge
from harness import numbered
from raw import Client, native

TRAIL = "0123456789abcdef,"
TOKENS_MAX = 100_000
REFUSALS_MAX = 63


def forward(client, sequence, entry, name="q", **fields):
    fields = {"lane": 1, "identity": b"%d" % entry, "trail": TRAIL} | fields
    client.write(native.Forward(sequence=sequence, entry=entry, name=name, **fields), b"%d" % entry)


def push_identities_out(broker):
    client = Client(broker)
    for first in range(1, TOKENS_MAX + 1001, 1000):
        for number in range(first, first + 1000):
            header = native.Forward(
                sequence=number, kind=native.TOPIC, name="noise", identity=b"%d" % number, trail=TRAIL
            )
            client.write(header)
        client.wait_confirmed(number)


def take_forwards(scripted, count, size_max=1024):
    """Plays a far side that answers none. Returns the bridge's greeting, and its messages."""
    peer = scripted.accept()
    hello = peer.expect(native.Hello)
    peer.write(native.Welcome(site=1, max_message_size=size_max, heartbeat_ms=1000))
    forwards = []
    while len(forwards) < count:
        if isinstance(frame := peer.read(), native.Probe):
            peer.write(native.Demand(levels=[native.Demand.WANTED] * len(frame.queues)))
        else:
            forwards.append((frame, peer.properties + peer.body))
    return hello, forwards


def test_a_forwarded_message_is_confirmed_only_after_its_commit_even_if_it_is_not_persistent(cluster):
    master, slave = cluster.start_pair("--slave-timeout", "5s", "--master-timeout", "6s").wait_for_pair()
    client = Client(master, heartbeat_ms=100)
    slave.freeze()
    client.send(1, b"own", non_persistent=True)
    client.expect(native.Confirm, sequence=1)
    forward(client, 2, 1, non_persistent=True)
    assert [type(client._read_frame()) for _ in range(3)] == [native.Ping] * 3
    slave.thaw()
    client.expect(native.Confirm, sequence=2)


@pytest.mark.parametrize("kind", ["queue", "topic"])
def test_messages_in_doubt_are_stored_once_after_the_identities_are_forgotten(cluster, scripted, kind):
    far = start_site(cluster, "far")
    source = {"source": f"{kind}:q", "target": far.target}
    durable = ["--durable", "d"] if kind == "topic" else []
    cluster.receive(0, *durable, **source)
    near = start_site(cluster, "near", section(to_brokers=scripted.host, **{f"{kind}s": "q"}))
    for priority in (1, 8):
        cluster.send(numbered(3, 10 * priority), "--priority", priority, to=f"{kind}:q", target=near.target)
    hello, forwards = take_forwards(scripted, 6)
    near.kill()
    relay = Client(far, client_id=hello.client_id)
    for header, payload in forwards:
        relay.write(header, payload)
    relay.wait_confirmed(6)
    relay.close()
    push_identities_out(far)
    far.stop()
    far.start().process.wait_for_log("serving as master")

    config(cluster, "near", section(to_brokers=far.host, **{f"{kind}s": "q"}))
    near.start().process.wait_for_log("serving as master")
    cluster.send([b"last"], "--priority", 1, to=f"{kind}:q", target=near.target)
    wait_for_bridge(near, moved=7)
    assert cluster.receive(7, *durable, **source) == [*numbered(3, 80), *numbered(3, 10), b"last"]


def test_a_refused_message_is_not_taken_for_a_stored_one_after_a_failover(pair):
    client = Client(pair.wait_for_master(), client_id=b"bridge")
    forward(client, 1, 10)
    forward(client, 2, 20, name="no.>")
    forward(client, 3, 30)
    client.wait_confirmed(1)
    client.expect(native.Refuse, sequence=2)
    client.wait_confirmed(3)
    master, _ = pair.fail_over()
    client = Client(master, client_id=b"bridge")
    forward(client, 1, 20, may_repeat=True)
    client.expect(native.Refuse, sequence=1, code=native.INVALID)
    forward(client, 2, 30, may_repeat=True, identity=b"forgotten")
    client.wait_confirmed(2)
    assert pair.browse() == [b"10", b"30"]


def test_a_connection_gets_no_more_refusals_than_are_remembered(lone):
    client = Client(lone)
    for number in range(1, REFUSALS_MAX + 1):
        forward(client, number, 2 * number, name="no.>")
        client.expect(native.Refuse, sequence=number, code=native.INVALID)
    forward(client, 100, 1000)
    client.expect(native.Refuse, sequence=100, code=native.LIMIT)


def test_a_sender_whose_data_was_put_back_loses_nothing(lone):
    client = Client(lone)
    for sequence, entry in enumerate((50, 7, 8), 1):
        forward(client, sequence, entry)
        client.wait_confirmed(sequence)
    assert lone.cluster.browse() == [b"50", b"7", b"8"]


def test_a_message_that_was_too_large_is_set_aside_before_the_next_leaves(cluster, scripted):
    def take_bodies(size_max):
        _, forwards = take_forwards(scripted, 2, size_max)
        return [payload[header.properties_size :] for header, payload in forwards]

    near = start_site(cluster, "near", section(to_brokers=scripted.host, queues="q"))
    cluster.send([b"before", b"x" * 2000, b"after"])
    assert take_bodies(1024) == [b"before", b"after"]
    near.kill()
    near.start()
    assert take_bodies(4096) == [b"before", b"after"]
    assert cluster.browse(queue="TandemQ.Refused.out") == [b"x" * 2000]


def test_many_refusals_among_good_messages_lose_and_repeat_nothing(cluster):
    password = cluster.folder / "password"
    password.write_text("open sesame\n")
    far = start_site(cluster, "far", "", "--admin-password-file", password)
    admin = [*far.target, "--user", "admin", "--password-file", password]
    add = ("users", "add", "ferry", "--write", "topic:good", "--new-password-file", password)
    cluster.run(*add, target=admin).succeed()
    cluster.receive(0, "--durable", "d", source="topic:good", target=admin)
    text = section(to_brokers=far.host, topics="good, bad", user="ferry", password_file=password)
    near = start_site(cluster, "near", text)
    cluster.send(numbered(300), to="topic:good,bad", target=near.target)
    wait_for_bridge(near, state="running", moved=300, refused=300)
    assert cluster.receive(300, "--durable", "d", source="topic:good", target=admin) == numbered(300)
    assert cluster.receive(300, queue="TandemQ.Refused.out", target=near.target) == numbered(300)
