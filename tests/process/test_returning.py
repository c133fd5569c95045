"""What a native consumer finds when it leaves, or loses its connection, and comes back."""

import pytest
from harness import numbered
from raw import Client, native
from test_library import Scenario
from test_policies import config
from web import api, destinations


def start_with_one_message(cluster, limit):
    broker = cluster.start_lone(*config(cluster, f"[queue q]\ndelivery-limit = {limit}\n"))
    cluster.send([b"a"])
    return broker


def take_one(broker, client_id=None, **hello):
    client = Client(broker, client_id, **hello)
    client.subscribe(prefetch=1)
    return client, client.expect(native.Deliver)


@pytest.mark.parametrize("way", ["unsubscribe", "goodbye"])
def test_an_orderly_close_is_no_strike(cluster, way):
    broker = start_with_one_message(cluster, limit=1)
    for count in range(3):
        client, delivery = take_one(broker)
        assert delivery.deliveries == count
        if way == "unsubscribe":
            assert client.call(native.Unsubscribe, subscription=1, seen=[delivery.id]) == native.OK
        client.write(native.Goodbye())
        client.read_to_end()
    assert cluster.browse() == [b"a"]


@pytest.mark.parametrize("notices", [True, False], ids=["closed", "replaced"])
def test_a_lost_connection_is_a_strike_only_if_its_client_stays_away(cluster, notices):
    broker = start_with_one_message(cluster, limit=2)
    client, _ = take_one(broker)
    for count in range(1, 6):
        if notices:
            client.close()
        client, delivery = take_one(broker, client.client_id, resume=True)
        assert delivery.deliveries == count
    client.close()
    take_one(broker)[0].close()
    assert cluster.receive(1, queue="ActiveMQ.DLQ") == [b"a"]


def test_a_browse_shows_what_consumers_hold_also_after_it_was_paged_out(cluster):
    broker = cluster.start_lone("--memory-limit", "1MiB")
    lines = [line.ljust(2000, b".") for line in numbered(1500)]
    cluster.send(lines)
    holder = Client(broker)
    holder.subscribe(prefetch=700)
    holder.take(700)
    assert destinations(broker)["queue:q"]["unacknowledged"] == 700
    assert cluster.browse() == lines
    shown = api(broker, "GET", "messages", destination="queue:q", limit=5)["messages"]
    assert [message["body"].encode() for message in shown] == lines[:5]


@pytest.mark.parametrize("kind", [native.TOPIC, native.STREAM])
def test_the_broker_says_whether_it_still_had_the_subscription(lone, kind):
    first = Client(lone)
    assert first.subscribe(prefetch=1, name="t", kind=kind).is_new
    second = Client(lone, first.client_id, resume=True)
    assert not second.subscribe(prefetch=1, name="t", kind=kind).is_new


def subscribe_through_a_gap(scripted):
    """The first subscription is new too, and one comes back in time."""
    for is_new in (True, False, True):
        peer = scripted.welcome()
        number = peer.expect(native.Subscribe).subscription
        peer.write(native.Subscribed(subscription=number, is_new=is_new))
        yield peer, number


@pytest.mark.parametrize("source", ["topic:t", "stream:s"])
def test_the_command_fails_at_a_gap(cluster, scripted, source):
    receiver = cluster.spawn("receive", source, target=scripted.target)
    for index, (peer, number) in enumerate(subscribe_through_a_gap(scripted)):
        if index < 2:
            peer.write(native.Deliver(subscription=number, id=index + 1), b"before")
            settle = peer.expect(native.Settle)
            peer.write(native.Done(request=settle.request))
            peer.close()
    peer.write(native.Done(request=peer.expect(native.Unsubscribe).request))
    assert "messages from that time may be missing" in receiver.complaint()
    assert (receiver.code, receiver.lines) == (1, [b"before"] * 2)


def test_a_listener_reports_a_gap_once_and_keeps_the_new_subscription(cluster, scripted):
    scenario = Scenario(cluster, "listener_goes_on_after_a_gap", scripted.target)
    for index, (peer, number) in enumerate(subscribe_through_a_gap(scripted)):
        if index < 2:
            peer.close()
        else:
            peer.write(native.Deliver(subscription=number, id=1), b"1")
    assert peer.expect(native.Settle).ids == [1]
    scenario.wait_for_pause()
    scenario.resume()
    scenario.finish()
