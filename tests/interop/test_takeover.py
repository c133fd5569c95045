"""What AMQP and STOMP clients find after the master is killed."""

from rabbit import Properties, Rabbit
from stomper import Stomper


def test_the_topology_and_confirmed_messages_survive_and_exclusive_queues_do_not(pair):
    hosts = [broker.host for broker in pair.brokers.values()]
    with Rabbit(*hosts) as before:
        before.channel.exchange_declare("in", "headers")
        before.channel.exchange_declare("next", "topic")
        before.channel.exchange_bind("next", "in", arguments={"kind": "order"})
        before.channel.queue_bind(before.queue("q", {"x-queue-type": "quorum"}, durable=True), "next", "#.b")
        before.queue("mine", exclusive=True)
        before.publish("a.b", "abc", "in", headers={"kind": "order"})
        before.channel.basic_ack(before.get("q", auto_ack=False)[0].delivery_tag)
        before.get("q", auto_ack=False)
        pair.fail_over()
    for broker in pair.wait_for_pair()[::-1]:
        broker.stop()
    for broker in pair.brokers.values():
        broker.start()
    pair.wait_for_pair()
    with Rabbit(*hosts) as after:
        after.queue("mine", exclusive=True)
        after.publish("b", "d", "in", headers={"kind": "order"})
        after.publish("b", "x", "in", headers={"kind": "other"})
        assert after.drain("q") == "Bcd"


def test_a_send_with_an_id_is_stored_once_across_a_failover_and_protocols(pair):
    master, _ = pair.wait_for_pair()
    header = {"x-deduplication-id": "order-1"}
    with Rabbit(master.host) as before:
        before.publish(before.queue("q"), "ax", headers=header)
        master, _ = pair.fail_over()
    stomper = Stomper(master.host)
    stomper.send("/queue/q", "y", **header)
    stomper.send("/queue/other", "b", **header)
    stomper.close()
    with Rabbit(master.host) as after:
        after.publish("q", "z", headers=header)
        assert (after.drain("q"), after.drain("other")) == ("a", "b")


def test_a_commit_drops_the_sends_whose_ids_are_stored_by_then(pair):
    """The slave decides that for itself, so the queues are read after its takeover."""
    master, _ = pair.wait_for_pair()

    def publish(channel, letter, key):
        channel.basic_publish("amq.fanout", "", letter, Properties(headers={"x-deduplication-id": key}))

    with Rabbit(master.host) as before:
        for queue in "q", "r":
            before.channel.queue_bind(before.queue(queue), "amq.fanout")
        early, late = before.connection.channel(), before.connection.channel()
        early.tx_select()
        late.tx_select()
        for letter, key in ("x", "plain"), ("y", "early"), ("c", "twice"), ("z", "twice"), ("d", "own"):
            publish(late, letter, key)
        publish(before.channel, "a", "plain")
        publish(early, "b", "early")
        early.tx_commit()
        late.tx_commit()
        stomper = Stomper(master.host)
        stomper.call("BEGIN", {"transaction": "t"})
        stomper.send("/queue/q,/queue/r", "ex", transaction="t", **{"x-deduplication-id": "composite"})
        stomper.send("/queue/q,/queue/r", "f", transaction="t")
        stomper.call("COMMIT", {"transaction": "t"})
        stomper.close()
        assert (before.count("q"), before.count("r")) == (6, 6)
    master, _ = pair.fail_over()
    with Rabbit(master.host) as after:
        assert (after.drain("q"), after.drain("r")) == ("abcdef", "abcdef")
