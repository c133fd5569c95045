"""A RocketMQ field that holds a number or a flag is converted from an unexpected form, or refused."""

import json

import pytest
import remoting as r
from remoting import Connection
from test_remoting import entry


@pytest.fixture
def connection(cluster):
    cluster.start_nameservers(1)
    cluster.add_broker("a").start()
    connection = Connection(cluster.wait_for_master().host)
    connection.send(b"first", defaultTopicQueueNums=4)
    return connection


def test_a_malformed_field_is_refused_by_its_name(connection):
    usual = {"topic": "t", "queueId": 0, "consumerGroup": "g", "group": "g", "queueOffset": 0}
    for code, names in {
        r.SEND: "queueId sysFlag bornTimestamp flag reconsumeTimes maxReconsumeTimes defaultTopicQueueNums",
        r.BATCH: "d e f g h j l",
        r.PULL: "sysFlag maxMsgNums maxMsgBytes suspendTimeoutMillis commitOffset subVersion",
        r.UPDATE_OFFSET: "commitOffset",
        r.SEND_BACK: "offset delayLevel maxReconsumeTimes",
        r.END_TRANSACTION: "commitOrRollback commitLogOffset",
    }.items():
        for name in names.split():
            answer = connection.call(code, b"body", **usual | {name: "1.5"})
            assert (answer.code, answer.remark) == (r.ERROR, f"the field {name} must be a whole number")
    assert "batch" in connection.send(b"body", expect=r.ILLEGAL, batch="2").remark
    immunity = {"PGROUP": "p", "TRAN_MSG": "true", "CHECK_IMMUNITY_TIME_IN_SECONDS": "long"}
    assert "IMMUNITY" in connection.send(b"body", expect=r.ILLEGAL, sysFlag=4, properties=immunity).remark
    assert connection.pull().bodies == [b"first"]


def test_a_bare_real_and_a_flag_as_a_digit_are_converted(connection):
    fields = {"topic": "t", "queueId": 2.0, "batch": 1}
    header = json.dumps({"code": r.SEND, "opaque": 77, "extFields": fields}).encode()
    connection.socket.sendall(r.framed(header, entry(b"a") + entry(b"b")))
    assert connection.answer_to(77).code == r.OK
    assert connection.pull(queueId=2).bodies == [b"a", b"b"]


def test_numbers_in_a_body_may_be_text(connection):
    def lock(client, *queues):
        body = {
            "consumerGroup": "g",
            "clientId": client,
            "mqSet": [{"topic": "t", "queueId": q} for q in queues],
        }
        locked = json.loads(connection.call(r.LOCK, json.dumps(body).encode()).body)["lockOKMQSet"]
        return [queue["queueId"] for queue in locked]

    assert lock("one", "1", 2.0, "some") == ["1", 2.0]
    assert lock("two", 0, 1, 2) == [0]
    subscription = {"topic": "t", "subString": "*"}
    assert connection.heartbeat(subscriptions=[subscription | {"subVersion": "new"}]).code != r.OK
    assert connection.heartbeat(subscriptions=[subscription | {"subVersion": "5"}]).code == r.OK
    opaque = connection.post_pull(sysFlag=0, subVersion=5)
    assert next(frame for frame in iter(connection.read, None) if frame.opaque == opaque).bodies == [b"first"]


def test_a_header_may_have_escapes_spaces_and_nested_strangers(connection):
    header = rb"""{ "other": {"code": 1, "extFields": {"topic": "no"}}, "c\u006fde": %d, "opaque": 78,
        "extFields": {"list": [{"topic": "no"}, "x"], "to\u0070ic": "\u0074", "none": null, "queueId": "3"},
        "later": {"queueId": "1"} }"""
    connection.socket.sendall(r.framed(header % r.SEND, b"escaped"))
    assert connection.answer_to(78).code == r.OK
    assert connection.pull(queueId=3).bodies == [b"escaped"]
