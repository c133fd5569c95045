"""The RocketMQ ports under bad input and faults. tests/clients has the stock clients."""

import json
import select
import struct
import zlib

import pytest
import remoting as r
from harness import NAMESERVER_PORT, numbered, wait_until
from raw import Client, native
from remoting import Connection
from test_policies import config

HOUR_MS = 3_600_000


def entry(body, properties=b""):
    return struct.pack(">16xI", len(body)) + body + struct.pack(">H", len(properties)) + properties


def files_of(server):
    return {path: path.read_bytes() for path in server.data.iterdir() if path.name.startswith("identity")}


def test_unknown_and_configuring_requests_get_the_protocols_error_and_change_nothing(cluster):
    nameserver = cluster.add_nameserver().start()
    cluster.add_broker("a").start()
    broker = cluster.wait_for_master()
    before = files_of(nameserver), sorted(nameserver.data.iterdir())
    for host, port in (nameserver.host, NAMESERVER_PORT), (broker.host, r.PORT):
        connection = Connection(host, port)
        connection.post(9999, one_way=True)
        for code in 17, 25, 26, 100, 103, 200, 215, 216, 302, 318, 9999, -1:
            answer = connection.call(code, b"configStorePath=x", topic="made", readQueueNums=4, perm=6)
            assert (answer.code, answer.remark) == (r.UNKNOWN, f"request type {code} is not supported")
    assert (files_of(nameserver), sorted(nameserver.data.iterdir())) == before
    assert connection.pull(topic="made").code == r.NO_TOPIC


MALFORMED = {
    "a huge size": struct.pack(">II", 0xFFFFFFFF, 2),
    "just over the limit": struct.pack(">II", (16 << 20) - 3, 2),
    "a header longer than its frame": struct.pack(">II", 10, 100),
    "not JSON": r.framed(b"{code:"),
    "no code": r.framed(b"[]"),
    "deep nesting": r.framed(b"[" * 7000),
    "many fields": r.framed(json.dumps({"code": 11, "extFields": dict.fromkeys(range(65), "")}).encode()),
    "a cut binary header": r.framed(b"\0\x0b\0", encoding=1),
    "a huge binary field": r.framed(bytes(17) + struct.pack(">IH", 2, 0xFFFF), encoding=1),
}


def test_a_malformed_frame_closes_its_connection_and_no_other(cluster):
    nameserver = cluster.add_nameserver().start()
    cluster.add_broker("a").start()
    broker = cluster.wait_for_master()
    bystander = Connection(broker.host)
    for name, data in MALFORMED.items():
        for host, port in (nameserver.host, NAMESERVER_PORT), (broker.host, r.PORT):
            connection = Connection(host, port)
            connection.socket.sendall(data)
            if port == r.PORT or data[0] == 0:  # otherwise a name server answers in its own protocol
                assert connection.read() is None, name
    bystander.send(b"still served")


def test_a_bad_request_is_refused_with_a_reason_and_stores_nothing(cluster):
    client = Connection(cluster.start_lone("--max-message-size", "100KiB").host)
    client.send(b"first")
    for reason, options in {
        "1 to 127 bytes": {"topic": "x" * 128},
        "wildcard": {"topic": "a.*"},
        "only lends its route": {"topic": "TBW102"},
        "no queue 8": {"queueId": 8},
        "32767": {"properties": {"a": "b" * 40000}},
        "DELAY must be a number": {"properties": {"DELAY": "soon"}},
        "100 years": {"properties": {"TIMER_DELAY_SEC": 2**62}},
        "needs a producer group": {"sysFlag": 4},
    }.items():
        assert reason in client.send(b"x", r.ILLEGAL, **options).remark
    assert "limit of 102400" in client.send(bytes(102400), r.ILLEGAL).remark
    for batch in b"", entry(b"good") + entry(b"cut")[:-1], entry(b"good") + entry(bytes(102400)):
        assert client.call(r.BATCH, batch, b="t", e=0).code == r.ILLEGAL
    assert client.pull(expressionType="SQL92", subscription="a >").code == r.BAD_FILTER
    assert client.pull(queueId=1).code == client.pull("x").code == r.ERROR
    assert client.pull(sysFlag=0).code == r.NO_SUBSCRIPTION
    assert (
        client.call(r.UPDATE_OFFSET, consumerGroup="g", topic="t", queueId=0, commitOffset=2).code == r.ERROR
    )
    assert client.call(r.VIEW, offset=12345).code == client.call(r.HEARTBEAT, b"[]").code == r.ERROR
    moved = client.pull(7, sysFlag=4)
    assert (moved.code, moved.fields["nextBeginOffset"]) == (r.MOVED, "1")
    assert client.pull().bodies == [b"first"]


def test_nothing_is_answered_or_pulled_until_it_is_safe(cluster):
    master, slave = cluster.start_pair(nameservers=1).wait_for_pair()
    producer, consumer = Connection(master.host), Connection(master.host)
    producer.send(b"safe")
    consumer.post_pull(1, hold_ms=HOUR_MS)
    assert consumer.call(r.MAX_OFFSET, topic="t", queueId=0).fields["offset"] == "1"
    cluster.nameservers[0].freeze()  # so the master cannot drop its slave
    slave.freeze()
    producer.post_send(b"on one disk")
    for connection in producer, consumer:
        assert [frame for frame in iter(connection.read, None) if frame.code != r.UNAVAILABLE] == []


def test_a_full_disk_is_a_refusal_that_no_client_takes_for_success(cluster):
    client = Connection(cluster.start_lone("--disk-reserve", "1024GiB").host)
    answer = client.answer_to(client.post_send(b"x"))
    assert answer.code == r.UNAVAILABLE and "nearly full" in answer.remark


def test_a_held_pull_waits_for_a_match_and_holds_up_nothing(lone):
    client = Connection(lone.host)
    client.send(b"untagged")
    held = client.post_pull(hold_ms=HOUR_MS, subscription="it's || b")
    client.send(b"other", properties={"TAGS": "a"})
    assert client.pull(2, hold_ms=1).code == r.NOTHING_NEW
    assert not select.select([client.socket], [], [], 0)[0]
    client.send(b"wanted", properties={"TAGS": "it's"})
    answer = client.answer_to(held)
    assert answer.records == [(2, {"TAGS": "it's"}, b"wanted")] and answer.fields["nextBeginOffset"] == "3"


def test_a_stopping_master_answers_held_pulls(lone):
    client = Connection(lone.host)
    client.send(b"x")
    held = client.post_pull(1, hold_ms=HOUR_MS)
    client.call(r.MAX_OFFSET, topic="t", queueId=0)
    lone.stop()
    assert client.answer_to(held).code == r.UNAVAILABLE


def test_a_new_master_has_the_ids_offsets_filters_locks_delays_and_halves(cluster):
    cluster.start_pair("--rocketmq-check-interval", "100ms", nameservers=1)
    old = Connection(cluster.wait_for_pair()[0].host)
    handles = [old.send(tag.encode(), properties={"TAGS": tag}).handle for tag in "ab"]
    old.heartbeat(subscriptions=[{"topic": "t", "subString": "b"}])
    assert old.pull(sysFlag=1, commitOffset=1).bodies == [b"b"]
    locks = {"consumerGroup": "g", "mqSet": [{"topic": "t", "queueId": 0}]}
    lock = lambda connection, client: json.loads(  # noqa: E731
        connection.call(r.LOCK, json.dumps(locks | {"clientId": client}).encode()).body
    )["lockOKMQSet"]
    assert lock(old, "first")
    old.send(b"late", topic="later", properties={"DELAY": 1})
    half = old.send(b"half", topic="halves", properties={"PGROUP": "p"}, sysFlag=4).handle
    old.close()

    new = Connection(cluster.fail_over()[0].host)
    assert new.call(r.VIEW, offset=handles[0]).bodies == [b"a"]
    assert new.call(r.QUERY_OFFSET, consumerGroup="g", topic="t", queueId=0).fields["offset"] == "1"
    assert new.pull(sysFlag=0).bodies == [b"b"]
    assert not lock(new, "second") and lock(new, "first")
    assert new.pull(topic="later", hold_ms=HOUR_MS).bodies == [b"late"]
    assert new.pull(topic="halves").code == r.NOTHING_NEW
    producer = Connection(cluster.wait_for_pair()[0].host)
    producer.heartbeat(producers=["p"])
    check = producer.read()
    assert (check.code, check.bodies) == (r.CHECK_TRANSACTION, [b"half"])
    assert int(check.fields["commitLogOffset"]) == half
    producer.close()
    for expected in r.OK, r.ERROR:
        assert new.call(r.END_TRANSACTION, commitLogOffset=half, commitOrRollback=8).code == expected
    assert new.pull(topic="halves", hold_ms=HOUR_MS).bodies == [b"half"]
    assert new.call(r.MAX_OFFSET, topic="halves", queueId=0).fields["offset"] == "1"


def test_a_half_outlasts_a_producer_that_is_late_to_answer(cluster):
    producer = Connection(cluster.start_lone("--rocketmq-check-interval", "100ms").host)
    half = producer.send(b"paid", properties={"PGROUP": "p"}, sysFlag=4).handle
    assert [producer.read().code for _ in range(17)] == [r.CHECK_TRANSACTION] * 17
    for verdict in 0, 8:
        producer.post(r.END_TRANSACTION, one_way=True, commitLogOffset=half, commitOrRollback=verdict)
    assert cluster.receive(1, source="stream:t") == [b"paid"]


def test_a_half_that_nobody_ends_is_set_aside_after_fifteen_checks(cluster):
    broker = cluster.start_lone("--rocketmq-check-interval", "100ms", "--memory-limit", "1MiB")
    producer = Connection(broker.host)
    half = producer.send(b"in doubt", properties={"PGROUP": "p"}, sysFlag=4).handle
    cluster.send([bytes(1000)] * 1000)  # so a checkpoint takes its payload out of memory
    for _ in range(15):
        assert producer.read().bodies == [b"in doubt"]
        unknown = producer.post(r.END_TRANSACTION, commitLogOffset=half, commitOrRollback=0)
        assert next(frame for frame in iter(producer.read, None) if frame.opaque == unknown).code == r.OK
    broker.process.wait_for_log("in 15 checks")
    [(_, properties, body)] = producer.pull(topic="TRANS_CHECK_MAX_TIME_TOPIC").records
    assert (properties["REAL_TOPIC"], body) == ("t", b"in doubt")
    assert producer.pull().code == r.NOTHING_NEW


def test_old_messages_are_read_from_disk_by_offset_time_and_filter(cluster):
    broker = cluster.start_lone("--memory-limit", "2MiB")
    lines = [line.ljust(1000) for line in numbered(20000)]
    cluster.send(lines, to="stream:t")
    client = Connection(broker.host)
    client.send(b"needle", properties={"n": 7})
    assert client.pull(12345).bodies == lines[12345:12377]
    [message] = cluster.receive_json(1, "--from", "15000", source="stream:t")
    found = int(
        client.call(r.SEARCH, topic="t", queueId=0, timestamp=message["timestamp_ms"]).fields["offset"]
    )
    before, first = cluster.receive_json(2, "--from", found - 1, source="stream:t")
    assert before["timestamp_ms"] < first["timestamp_ms"] == message["timestamp_ms"]
    passed = client.pull(expressionType="SQL92", subscription="n > 5")
    assert passed.code == r.PULL_AGAIN
    assert client.pull(
        passed.fields["nextBeginOffset"], expressionType="SQL92", subscription="n > 5"
    ).bodies == [b"needle"]
    assert cluster.receive(len(lines), source="stream:t") == lines


def test_a_trimmed_offset_moves_on_and_a_new_group_starts_at_the_end(cluster):
    client = Connection(
        cluster.start_lone(*config(cluster, "[stream t]\nkeep-size = 1000\npartitions = 1\n")).host
    )
    producer = Client(cluster.brokers["lone"])
    for sequence in range(1, 31):
        producer.send(sequence, bytes(100), name="t", kind=native.STREAM)
    moved = wait_until(
        lambda: (answer := client.pull()).fields.get("minOffset") == "20" and answer, "the trim"
    )
    assert (moved.code, moved.fields["nextBeginOffset"]) == (r.MOVED, "20")
    assert client.call(r.QUERY_OFFSET, consumerGroup="g", topic="t", queueId=0).code == r.NO_OFFSET
    assert client.send(b"x", queueId=3).fields["queueId"] == "0"


@pytest.mark.parametrize("size", [50_000, 5_000_000])
def test_a_native_consumer_gets_a_body_inflated_up_to_the_message_limit(cluster, size):
    broker = cluster.start_lone("--max-message-size", "1MiB")
    packed = zlib.compress(bytes(size))
    Connection(broker.host).send(packed, sysFlag=0x301)
    consumer = Client(broker)
    consumer.subscribe(1, name="t", kind=native.STREAM)
    [(_, body)] = consumer.take(1)
    stays = native.Properties.FromString(consumer.properties).compressed
    assert (stays, body) == ((True, packed) if size > 1 << 20 else (False, bytes(size)))


def test_a_native_message_may_have_no_body_and_a_real_number(cluster, lone):
    cluster.send([b""], "--property", "price:real=0.1", to="stream:t")
    answer = Connection(lone.host).pull()
    [(_, properties, body)] = answer.records
    is_compressed = answer.body[39] & 1
    assert (properties["price"], is_compressed, zlib.decompress(body)) == ("0.1", 1, b"")


def test_a_consumer_starts_over_in_a_topic_that_was_created_anew(cluster, lone):
    cluster.send([b"old"] * 5, to="stream:t")
    cluster.run("delete", "stream:t", "--yes").succeed()
    cluster.send([b"new"] * 2, to="stream:t")
    moved = Connection(lone.host).pull(5)
    assert (moved.code, moved.fields["nextBeginOffset"]) == (r.MOVED, "0")


def test_a_native_message_too_large_for_a_frame_is_reported_and_not_skipped(cluster, lone):
    cluster.send([b"small", bytes(17 << 20)], to="stream:t")
    client = Connection(lone.host)
    assert client.pull().bodies == [b"small"]
    answer = client.pull(1)
    assert answer.code == r.ERROR and "offset 1 is too large" in answer.remark


def test_a_consumer_that_does_not_read_costs_bounded_memory(cluster):
    broker = cluster.start_lone("--memory-limit", "16MiB")
    cluster.send([bytes(100_000)] * 10, to="stream:t")
    before = broker.process.peak_memory()
    slow = Connection(broker.host)
    opaques = {slow.post_pull() for _ in range(2000)}  # 600 MB of answers
    Connection(broker.host).send(b"others are served")
    assert {slow.read().opaque for _ in range(2000)} == opaques
    assert broker.process.peak_memory() - before < 64 << 20


def test_a_route_keeps_a_group_through_a_takeover_and_follows_its_master(cluster):
    master, slave = cluster.start_pair(nameservers=1).wait_for_pair()
    nameserver = cluster.nameservers[0]
    assert r.route(nameserver, "t") is None
    Connection(master.host).send(b"x", defaultTopicQueueNums=4)
    route = wait_until(lambda: r.route(nameserver, "t"), "the route")
    assert [(q["brokerName"], q["writeQueueNums"], q["perm"]) for q in route["queueDatas"]] == [("g", 4, 6)]
    slave.freeze()
    master.kill()
    assert r.route(nameserver, "t") == route
    slave.thaw()
    wanted = {"0": f"{slave.host}:{r.PORT}"}
    wait_until(lambda: r.route(nameserver, "t")["brokerDatas"][0]["brokerAddrs"] == wanted, "the new master")
