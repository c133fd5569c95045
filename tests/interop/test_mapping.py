"""The rows of the table in docs/interoperability.md that the sample of test_protocols.py leaves out."""

from pathlib import Path

import pytest
from jms import jvm
from rabbit import Rabbit
from stomper import Stomper

pytestmark = pytest.mark.only_tandemq

BODIES = jvm.Program("bodies", (Path(__file__).with_name("Bodies.java"),), jvm.CLIENT_JARS)
KINDS = [
    ("bytes", None, b"\0\xff"),
    ("map", "application/x-openwire-map", b"\0\0\0\x01\0\x01k\x05\0\0\0\x07"),
    ("stream", "application/x-openwire-stream", b"\x05\0\0\0\x07"),
    ("object", "application/x-java-serialized-object", b"\xac\xed\0\x05t\0\x01o\x79"),  # "o", and a reset
]


def test_bodies_and_ids_pass_between_jms_and_the_others(cluster):
    host = cluster.start_lone().host
    with Rabbit(host) as rabbit:
        rabbit.publish(rabbit.queue("jms"), [b"\0\xff"], message_id="m1", app_id="shop", user_id="guest")
        command = BODIES.command("Bodies", f"tcp://{host}:61616", "native", "amqp", "stomp")
        description, *ids = (line.decode() for line in cluster.launch(command, "bodies").succeed().lines)
        over_amqp = [rabbit.get("amqp")[1:] for _ in KINDS]
    stomper = Stomper(host)
    stomper.subscribe("/queue/stomp")
    over_stomp = stomper.take(len(KINDS))
    stomper.close()
    native = cluster.receive_json(len(KINDS), queue="native")

    assert description == "00ff ID:m1 1 shop guest"
    assert [got["body_type"] for got in native] == [kind for kind, _, _ in KINDS]
    assert [(got.content_type, body) for got, body in over_amqp] == [each[1:] for each in KINDS]
    assert [(int(got.headers["content-length"]), got.body) for got in over_stomp] == [
        (len(body), body) for _, _, body in KINDS
    ]
    assert ids == [
        *(got["properties"]["JMSMessageID"] for got in native),
        *(got.message_id for got, _ in over_amqp),
        *(got.headers["message-id"] for got in over_stomp),
    ]


@pytest.mark.parametrize(
    ("content_type", "encoding", "body", "is_text"),
    [
        ("text/html", None, b"a", True),
        ("application/vnd.shop+json", "utf-8", b"1", True),
        ("application/xml", None, b"<a/>", True),
        ("text/plain", None, b"\xff", False),
        ("text/plain", "gzip", b"a", False),
        ("image/png", None, b"a", False),
        (None, None, b"a", False),
    ],
)
def test_what_amqp_body_is_text(rabbit, stomper, name, content_type, encoding, body, is_text):
    rabbit.publish(rabbit.queue(name), [body], content_type=content_type, content_encoding=encoding)
    client = stomper()
    client.subscribe(f"/queue/{name}")
    got = client.next()
    assert (got.body, "content-length" not in got.headers) == (body, is_text)
    assert (got.headers.get("content-type"), got.headers.get("content-encoding")) == (content_type, encoding)


@pytest.mark.parametrize(("persistent", "mode"), [("true", 2), (None, 1)])
def test_persistence_passes_both_ways(rabbit, stomper, name, persistent, mode):
    client = stomper()
    client.send(f"/queue/{name}", "a", persistent=persistent or "false")
    assert rabbit.get(name)[1].delivery_mode == mode
    rabbit.publish(name, "b", delivery_mode=mode)
    client.subscribe(f"/queue/{name}")
    assert client.next().headers.get("persistent") == persistent


def test_stomp_gets_the_brokers_own_id_and_an_amqp_id_as_a_header(rabbit, stomper, name):
    rabbit.publish(rabbit.queue(name), "a", message_id="m1")
    client = stomper()
    client.subscribe(f"/queue/{name}")
    headers = client.next().headers
    assert (headers["message-id"][:11], headers["JMSMessageID"]) == ("ID:tandemq:", "m1")


def test_properties_keep_their_types_and_only_amqp_sets_the_user(cluster):
    host = cluster.start_lone().host
    with Rabbit(host) as rabbit:
        headers = {"n": 7, "yes": True, "s": "é"}
        rabbit.publish(rabbit.queue("q"), "a", headers=headers, message_id="m1", user_id="guest")
        (got,) = cluster.receive_json(1)
        assert got["properties"] == {**headers, "JMSMessageID": "m1", "JMSXUserID": "guest"}
        fields = ["JMSXUserID=root", "JMSXAppID=shop", "JMSMessageID=m2"]
        cluster.send([b"b"], *(word for field in fields for word in ("--property", field)))
        properties = rabbit.get("q")[1]
    assert (properties.user_id, properties.app_id, properties.message_id) == (None, "shop", "m2")
    assert properties.headers == {"JMSXUserID": "root"}
