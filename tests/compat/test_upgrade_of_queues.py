"""Priorities, times to live and dead letters on the way from a real build of release 0.1.0."""

from harness import wait_until
from interop.rabbit import QUORUM, Rabbit
from test_upgrade import NEW, expect_rise, expect_wait, old, pytestmark, restart, start_old_pair  # noqa: F401


def order_of(client, queue, priorities):
    for priority in priorities:
        client.publish(queue, "a", priority=priority)
    return [client.get(queue)[1].priority for _ in priorities]


def outlives_a_slow_commit(client, host):
    """Whether a message does, when a later one with its time to live has expired before the commit."""
    arguments = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": client.queue("expired")}
    client.queue("clock", arguments)
    with Rabbit(host, confirms=False) as sender:
        got = sender.consume(sender.queue("slow"), auto_ack=True)
        sender.channel.tx_select()
        sender.publish("slow", "a", expiration="300")
        sender.publish("slow", "z")
        sender.count("slow")
        client.publish("clock", "b", expiration="300")
        client.get("expired")
        sender.channel.tx_commit()
        return sender.wait(lambda: got, "a delivery")[0][2] == b"a"


def upgrade_the_master(cluster, slave):
    restart(slave, NEW)
    cluster.wait_for_broker(slave, state="in-sync", newest_data_format=2)
    cluster.wait_for_pair()
    cluster.run("switchover").succeed()
    assert expect_wait(cluster, "to be upgraded") is slave


def test_old_queues_get_exact_priorities_once_the_format_has_risen_and_they_are_empty(cluster, old):  # noqa: F811
    first, second = start_old_pair(cluster, old)
    with Rabbit(first.host) as client:
        client.queue("fine", {"x-max-priority": 100})
        client.queue("quorum", QUORUM, durable=True)
    upgrade_the_master(cluster, second)
    with Rabbit(second.host) as client:
        client.queue("fine", {"x-max-priority": 100})
        with client.refusal(406, "waits for the upgrade"):
            client.queue("new", {"x-max-priority": 16})
        assert order_of(client, "fine", [50, 51, 90]) == [90, 50, 51]
        assert order_of(client, "quorum", [1, 9]) == [1, 9]
        assert not outlives_a_slow_commit(client, second.host)
        client.publish("fine", "w", priority=51)
    restart(first, NEW)
    expect_rise(cluster, first, second)
    with Rabbit(second.host) as client:
        client.queue("new", {"x-max-priority": 16})
        assert outlives_a_slow_commit(client, second.host)
        wait_until(lambda: order_of(client, "quorum", [1, 9]) == [9, 1], "two priorities")
        client.publish("fine", "x", priority=51)
        assert client.drain("fine") == "wx"
        wait_until(lambda: order_of(client, "fine", [50, 51]) == [51, 50], "exact priorities")
    assert cluster.fail_over()[0] is first
    with Rabbit(first.host) as client:
        assert order_of(client, "fine", [50, 51, 52]) == [52, 51, 50]


def test_the_old_release_serves_the_dead_letters_that_the_new_one_kept_in_a_virtual_host(cluster, old):  # noqa: F811
    first, second = start_old_pair(cluster, old, "--amqp-virtual-hosts", "shop")
    upgrade_the_master(cluster, second)
    with Rabbit(second.host, virtual_host="shop") as client:
        client.publish(client.queue("work", {"x-dead-letter-exchange": "missing"}), "a")
        client.channel.basic_reject(client.get("work", auto_ack=False)[0].delivery_tag, requeue=False)
        wait_until(lambda: client.exists("ActiveMQ.DLQ"), "the dead letter")
    epoch = cluster.epoch()
    cluster.run("switchover").succeed()
    assert cluster.wait_for_pair(epoch)[0] is first
    with Rabbit(first.host, virtual_host="shop") as client:
        assert client.drain("ActiveMQ.DLQ") == "a"
