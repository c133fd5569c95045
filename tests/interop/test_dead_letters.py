"""Delivery limits, and where a dead letter goes when its way is missing."""

import pytest
from harness import wait_until
from rabbit import QUORUM, Rabbit, death_of, with_dead_letters
from stomper import Stomper
from test_policies import config
from web import api, metric

DEFAULT = "ActiveMQ.DLQ"
VHOSTS = ("--amqp-virtual-hosts", "shop")


def give_back(client, queue, times):
    for _ in range(times):
        client.channel.basic_nack(client.get(queue, auto_ack=False)[0].delivery_tag)


def reject(client, queue):
    client.channel.basic_reject(client.get(queue, auto_ack=False)[0].delivery_tag, requeue=False)


def wait_for_queue(client, name):
    wait_until(lambda: client.exists(name), f"the queue {name}")
    return name


def test_a_quorum_queue_dead_letters_at_the_21st_return(rabbit, name):
    with_dead_letters(rabbit, name, QUORUM, durable=True)
    rabbit.publish(name, "a")
    give_back(rabbit, name, 21)
    assert death_of(rabbit.get(name + "dead")[1]) == [("delivery_limit", name, 1)]


def test_a_negative_delivery_limit_is_none(rabbit, name):
    with_dead_letters(rabbit, name, {**QUORUM, "x-delivery-limit": -1}, durable=True)
    rabbit.publish(name, "a")
    give_back(rabbit, name, 30)
    assert rabbit.get(name)[1].headers["x-delivery-count"] == 30


def test_what_a_sender_says_of_deaths_is_replaced_at_the_next(rabbit, name):
    sent = {"x-death": [{"count": 5, "queue": name, "reason": "rejected"}], "x-first-death-queue": "other"}
    with_dead_letters(rabbit, name, {})
    rabbit.publish(name, "a", headers=sent)
    method, properties, _ = rabbit.get(name, auto_ack=False)
    assert properties.headers == sent
    rabbit.channel.basic_reject(method.delivery_tag, requeue=False)
    properties = rabbit.get(name + "dead")[1]
    assert (death_of(properties), properties.headers["x-first-death-queue"]) == (
        [("rejected", name, 1)],
        name,
    )


def test_a_close_counts_towards_a_quorum_queues_limit(rabbit, name):
    with_dead_letters(rabbit, name, {**QUORUM, "x-delivery-limit": 1}, durable=True)
    rabbit.publish(name, "a")
    for _ in range(2):
        rabbit.get(name, auto_ack=False)
        rabbit.channel.close()
        rabbit.channel = rabbit.new_channel()
    assert rabbit.get(name + "dead")[2] == b"a"


@pytest.mark.parametrize("vhost", ["/", "shop"])
@pytest.mark.parametrize("is_declared", [True, False])
def test_a_policys_dead_letter_queue_is_in_the_messages_virtual_host(cluster, vhost, is_declared):
    policy = config(cluster, "[queue work]\ndead-letter-queue = parked\ndelivery-limit = 3\n")
    cluster.start_pair(*VHOSTS, *policy, nameservers=1)
    hosts = [broker.host for broker in cluster.brokers.values()]
    with Rabbit(*hosts, virtual_host=vhost) as client:
        if is_declared:
            client.queue("parked", durable=True)
        client.publish(client.queue("work", durable=True), "a", delivery_mode=2)
        give_back(client, "work", 3)
        assert client.count(wait_for_queue(client, "parked")) == 1
    master, _ = cluster.fail_over()
    with Rabbit(*hosts, virtual_host="shop" if vhost == "/" else "/") as stranger:
        assert not stranger.exists("parked")
    assert api(master, "POST", "replay", destination="queue:parked", vhost=vhost)["moved"] == 1
    with Rabbit(*hosts, virtual_host=vhost) as client:
        for queue in ("work", "parked", "parked.DLQ", "parked.DLQ.DLQ", "parked.DLQ.DLQ"):
            reject(client, wait_for_queue(client, queue))
        _, properties, body = client.get("parked.DLQ.DLQ")
        assert (body, death_of(properties)) == (b"a", [("rejected", "work", 1)])


def test_a_policys_dead_letter_queue_gives_a_quorum_queue_its_limit(cluster):
    broker = cluster.start_lone(*config(cluster, "[queue work]\ndead-letter-queue = parked\n"))
    with Rabbit(broker.host) as client:
        client.publish(client.queue("work", QUORUM, durable=True), "a")
        give_back(client, "work", 21)
        assert client.drain(wait_for_queue(client, "parked")) == "a"


def kill_in_every_way_that_leads_nowhere(client):
    """Gives the letters that die. Each queue has one."""
    client.channel.exchange_declare("unbound", "fanout")
    client.channel.exchange_declare("late", "x-delayed-message", arguments={"x-delayed-type": "fanout"})
    client.publish(client.queue("full", {"x-max-length": 1, "x-overflow": "reject-publish"}), "x")
    ways = {
        "a": {"x-dead-letter-exchange": "missing"},
        "b": {"x-dead-letter-exchange": "unbound"},
        "c": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "full"},
        "d": {"x-dead-letter-exchange": "late"},
        "e": {"x-dead-letter-exchange": "", "x-message-ttl": 1},
        "f": {"x-dead-letter-exchange": "missing", "x-max-length": 0},
        "g": {"x-delivery-limit": 0},
    }
    for letter, arguments in ways.items():
        client.publish(client.queue(letter, arguments), letter, delivery_mode=2, headers={"x-delay": 1})
    for letter in "abcd":
        reject(client, letter)
    give_back(client, "g", 1)
    return "".join(ways)


def dropped(broker, *reasons):
    return [metric(broker, "dropped_total", f'reason="{reason}"') for reason in reasons]


@pytest.mark.parametrize("vhost", ["/", "shop"])
def test_a_dead_letter_without_a_way_goes_to_the_default_queue(cluster, vhost):
    broker = cluster.start_lone(*VHOSTS)
    with Rabbit(broker.host, virtual_host=vhost) as client:
        dead = kill_in_every_way_that_leads_nowhere(client)
        wait_for_queue(client, DEFAULT)
        assert "".join(sorted(client.get(DEFAULT)[2].decode() for _ in dead)) == dead
    assert dropped(broker, "rejected", "expired", "overflow", "delivery_limit", "unroutable") == [0] * 5


def test_a_policy_can_have_them_dropped_and_each_is_counted_once(cluster):
    broker = cluster.start_lone(*config(cluster, "[queue >]\ndead-letter-queue = off\n"))
    reasons = ("rejected", "expired", "overflow", "delivery_limit", "unroutable")
    with Rabbit(broker.host) as client:
        dead = kill_in_every_way_that_leads_nowhere(client)
        wait_until(lambda: sum(dropped(broker, *reasons)) >= len(dead), "the drops")
        assert dropped(broker, *reasons) == [4, 1, 1, 1, 0]
        assert not client.exists(DEFAULT)


def test_a_publication_counts_as_dropped_unless_its_sender_is_told(lone):
    with Rabbit(lone.host, confirms=False) as client:
        client.publish(client.queue("full", {"x-max-length": 1, "x-overflow": "reject-publish"}), "ab")
        client.publish("missing", "c")
        client.publish("temp-queue:gone", "d")
        client.channel.basic_publish("", "missing", "e", mandatory=True)
        assert client.drain("full") == "a"
    assert dropped(lone, "overflow", "unroutable") == [1, 2]
    lone.process.wait_for_log(r"dropped messages \(overflow\): 1, because .* the queue full")


@pytest.mark.parametrize("way", ["channel", "connection", "UNSUBSCRIBE", "DISCONNECT"])
def test_an_orderly_close_is_no_strike(cluster, way):
    broker = cluster.start_lone(*config(cluster, "[queue q]\ndelivery-limit = 1\n"))
    cluster.send([b"a"])
    for _ in range(3):
        if way in ("channel", "connection"):
            with Rabbit(broker.host) as client:
                client.get("q", auto_ack=False)
                # pika would close its channels before the connection.
                client.channel.close() if way == "channel" else client.connection._impl._channels.clear()
        else:
            client = Stomper(broker.host)
            client.subscribe("/queue/q", "client")
            client.next()
            if way == "UNSUBSCRIBE":
                client.call("UNSUBSCRIBE", {"id": "s"})
            client.close()
    assert cluster.receive_json(1)[0]["deliveries"] == 3
