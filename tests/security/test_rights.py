"""Each operation on each port, without credentials, with wrong ones, a right short, and with enough."""

import itertools
import json
from types import SimpleNamespace

import pytest
import raw
import remoting
import visitors
import web
from secured import ADMIN

serial = itertools.count()
RIGHTS = ("read", "write", "admin")


@pytest.fixture(scope="module")
def place(shared_site):
    broker = shared_site.start_lone("--max-failed-logins", "100000", "--amqp-virtual-hosts", "shop")
    return SimpleNamespace(
        site=shared_site, broker=broker, host=broker.host, jms=visitors.Jms(shared_site.cluster)
    )


def command(*words):
    return lambda place, login, n: visitors.command(place.site, login, *(word.format(n=n) for word in words))


def jms(operation, destination):
    return lambda place, login, n: place.jms.visit(
        f"tcp://{place.host}:61616", login, operation, destination.format(n=n)
    )


def amqp(act):
    return lambda place, login, n: visitors.amqp(place.host, login, lambda channel: act(channel, n))


def stomp(request, visit=visitors.stomp):
    return lambda place, login, n: visit(place.host, login, request.format(n=n))


def rocketmq(act):
    return lambda place, login, n: visitors.rocketmq(place.host, login, lambda peer: act(peer, f"{n}-s"))


def rocketmq_call(code, **fields):
    return rocketmq(lambda peer, topic: peer.call(code, topic=topic, queueId=0, consumerGroup="g", **fields))


def http(method, route, **parameters):
    def attempt(place, login, n):
        given = {name: value.format(n=n) for name, value in parameters.items()}
        response = web.fetch(place.broker, method, web.path_of(route, **given), login=login)
        assert response.status in (200, 401, 403), response.text
        return visitors.judge(response.status == 200, response.text)

    return attempt


def bind(exchange, key):
    return amqp(lambda channel, n: channel.queue_bind(f"{n}.q", exchange.format(n=n), key.format(n=n)))


def declare(arguments):
    return amqp(
        lambda c, n: c.queue_declare(f"{n}.new", arguments={k: v.format(n=n) for k, v in arguments.items()})
    )


# The rights that it needs, and the attempt. {n}.q, {n}.r, {n}.t, {n}.x, {n}.y and {n}-s exist.
OPERATIONS = {
    "native send": ("write queue:{n}.q", command("send", "queue:{n}.q")),
    "native send in a transaction": (
        "write queue:{n}.q",
        command("send", "queue:{n}.q", "--transaction", "2"),
    ),
    "native send later": ("write queue:{n}.q", command("send", "queue:{n}.q", "--delay", "1h")),
    "native send to two": (
        "write queue:{n}.q write topic:{n}.t",
        command("send", "queue:{n}.q,topic://{n}.t"),
    ),
    "native receive": ("read queue:{n}.q", command("receive", "queue:{n}.q", "--count", "0")),
    "native wildcard": ("read topic:{n}.*", command("receive", "topic:{n}.*", "--count", "0")),
    "native browse": ("read queue:{n}.q", command("browse", "queue:{n}.q")),
    "native unsubscribe": ("read topic:{n}.t", command("unsubscribe", "--durable", "{n}")),
    "command purge": ("admin queue:{n}.q", command("purge", "queue:{n}.q", "--yes")),
    "jms send": ("write queue:{n}.q", jms("send", "{n}.q")),
    "jms producer": ("write topic:{n}.t", jms("produce", "topic://{n}.t")),
    "jms consume": ("read queue:{n}.q", jms("consume", "{n}.q")),
    "jms consume two": ("read queue:{n}.q read queue:{n}.r", jms("consume", "{n}.q,{n}.r")),
    "jms browse": ("read queue:{n}.q", jms("browse", "{n}.q")),
    "jms advisories": (
        "read topic:ActiveMQ.Advisory.Connection",
        jms("consume", "topic://ActiveMQ.Advisory.Connection"),
    ),
    "jms delete": ("admin queue:{n}.q", jms("delete", "{n}.q")),
    "jms temporary queue": ("", jms("ask", "unused")),
    "amqp publish": ("write queue:{n}.q", amqp(lambda c, n: c.basic_publish("", f"{n}.q", "x"))),
    "amqp publish with BCC": (
        "write queue:{n}.q write queue:{n}.r",
        amqp(
            lambda c, n: c.basic_publish(
                "", f"{n}.q", "x", visitors.pika.BasicProperties(headers={"BCC": [f"{n}.r"]})
            )
        ),
    ),
    "amqp publish to an exchange": (
        "write exchange:{n}.x",
        amqp(lambda c, n: c.basic_publish(f"{n}.x", "k", "x")),
    ),
    "amqp publish to a topic": (
        "write topic:{n}.t",
        amqp(lambda c, n: c.basic_publish("amq.topic", f"{n}.t", "x")),
    ),
    "amqp get": ("read queue:{n}.q", amqp(lambda c, n: c.basic_get(f"{n}.q"))),
    "amqp consume": ("read queue:{n}.q", amqp(lambda c, n: c.basic_consume(f"{n}.q", print))),
    "amqp declare": ("admin queue:{n}.new", declare({})),
    "amqp declare with dead letters": (
        "admin queue:{n}.new write exchange:{n}.x",
        declare({"x-dead-letter-exchange": "{n}.x"}),
    ),
    "amqp declare with dead letters for a queue": (
        "admin queue:{n}.new write queue:{n}.r",
        declare({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "{n}.r"}),
    ),
    "amqp purge": ("admin queue:{n}.q", amqp(lambda c, n: c.queue_purge(f"{n}.q"))),
    "amqp delete": ("admin queue:{n}.q", amqp(lambda c, n: c.queue_delete(f"{n}.q"))),
    "amqp declare an exchange": ("admin exchange:{n}.new", amqp(lambda c, n: c.exchange_declare(f"{n}.new"))),
    "amqp alternate exchange": (
        "admin exchange:{n}.new write exchange:{n}.x",
        amqp(lambda c, n: c.exchange_declare(f"{n}.new", arguments={"alternate-exchange": f"{n}.x"})),
    ),
    "amqp delete an exchange": ("admin exchange:{n}.x", amqp(lambda c, n: c.exchange_delete(f"{n}.x"))),
    "amqp bind": ("read exchange:{n}.x admin queue:{n}.q", bind("{n}.x", "k")),
    "amqp bind to topics": ("read topic:{n}.> admin queue:{n}.q", bind("amq.topic", "{n}.#")),
    "amqp unbind": (
        "read exchange:{n}.x admin queue:{n}.q",
        amqp(lambda c, n: c.queue_unbind(f"{n}.q", f"{n}.x", "k")),
    ),
    "amqp bind exchanges": (
        "read exchange:{n}.x write exchange:{n}.y",
        amqp(lambda c, n: c.exchange_bind(f"{n}.y", f"{n}.x")),
    ),
    "amqp queue of its own": (
        "",
        amqp(lambda c, n: c.basic_get(c.queue_declare("", exclusive=True).method.queue)),
    ),
    "native append": ("write stream:{n}-s", command("send", "stream:{n}-s")),
    "native read": ("read stream:{n}-s", command("receive", "stream:{n}-s", "--count", "0")),
    "rocketmq send": (
        "write stream:{n}-s",
        rocketmq(lambda peer, topic: peer.answer_to(peer.post_send(b"x", topic))),
    ),
    "rocketmq pull": ("read stream:{n}-s", rocketmq(lambda peer, topic: peer.pull(0, topic))),
    "rocketmq last offset": ("read stream:{n}-s", rocketmq_call(remoting.MAX_OFFSET)),
    "rocketmq search": ("read stream:{n}-s", rocketmq_call(remoting.SEARCH, timestamp=1)),
    "rocketmq stored offset": ("read stream:{n}-s", rocketmq_call(remoting.QUERY_OFFSET)),
    "rocketmq store an offset": ("read stream:{n}-s", rocketmq_call(remoting.UPDATE_OFFSET, commitOffset=0)),
    "http delete a stream": (
        "admin stream:{n}-s",
        http("DELETE", "destinations", destination="stream:{n}-s"),
    ),
    "stomp send": ("write queue:{n}.q", stomp("SEND\ndestination:/queue/{n}.q")),
    "stomp subscribe": ("read topic:{n}.t", stomp("SUBSCRIBE\nid:1\ndestination:/topic/{n}.t")),
    "websocket send": (
        "write topic:{n}.t",
        stomp("SEND\ndestination:/topic/{n}.t", visitors.stomp_over_websocket),
    ),
    "http browse": ("read queue:{n}.q", http("GET", "messages", destination="queue:{n}.q")),
    "http purge": ("admin queue:{n}.q", http("DELETE", "messages", destination="queue:{n}.q")),
    "http delete": ("admin queue:{n}.q", http("DELETE", "destinations", destination="queue:{n}.q")),
    "http unsubscribe": ("read topic:{n}.t", http("DELETE", "subscriptions", name="{n}")),
    "http move": (
        "read queue:{n}.q write queue:{n}.r",
        http("POST", "move", destination="queue:{n}.q", to="queue:{n}.r"),
    ),
    "http replay": ("read queue:{n}.q", http("POST", "replay", destination="queue:{n}.q")),
}


def furnish(place):
    n = f"n{next(serial)}"
    document = {
        "tandemq_definitions": 1,
        "queues": [{"name": f"{n}.{name}", "declared": False} for name in "qr"],
        "streams": [{"name": f"{n}-s", "partitions": 1}],
        "exchanges": [{"name": f"{n}.{name}", "type": "direct"} for name in "xy"],
        "subscriptions": [{"name": n, "topic": f"{n}.t"}],
    }
    place.site.api(place.broker, "POST", "definitions", body=document)
    return n


def user_with(place, grants):
    """It also has every right on something else, so that it may enter."""
    rights = {right: ",".join(["queue:other", *(p for r, p in grants if r == right)]) for right in RIGHTS}
    return place.site.add_user(place.broker, f"u{next(serial)}", **rights)


def state_of(place, n):
    definitions = place.site.api(place.broker, "GET", "definitions")
    items = [
        item
        for key, items in definitions.items()
        if key not in ("users", "tandemq_definitions")
        for item in items
    ]
    return [item for item in items if f'"{n}.' in json.dumps(item)], place.site.api(
        place.broker, "GET", "status"
    )["arrived"]


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_needs_exactly_its_rights(place, name):
    needs, attempt = OPERATIONS[name]
    n = furnish(place)
    words = needs.format(n=n).split()
    grants = list(zip(words[::2], words[1::2], strict=True))
    entitled = user_with(place, grants)
    refused = [None, (entitled[0], "wrong"), ("nobody", entitled[1])]
    for missing in grants:
        others = [(right, missing[1]) for right in RIGHTS if right != missing[0]]
        refused.append(user_with(place, [grant for grant in grants if grant != missing] + others))
    before = state_of(place, n)
    assert [attempt(place, login, n) for login in refused] == ["denied"] * len(refused)
    assert state_of(place, n) == before
    assert attempt(place, entitled, n) == "ok"


# Whom each route admits. Those for any user are in the table above, as far as they need rights.
MONITORS = {
    ("GET", "/metrics"),
    *(("GET", f"/api/v1/{r}") for r in ("connections", "consumers", "drain", "cluster")),
}
ADMINISTRATORS = ("switchover", "connections", "users", "definitions", "backup", "drain", "retire")
ADMINISTRATORS += ("admit", "adopt", "force-master", "raise-format")


@pytest.mark.parametrize(("method", "path"), web.OPERATIONS)
def test_each_route_knows_whom_it_is_for(place, method, path):
    almost = {"read": "all", "write": "all", "admin": "queue:>,topic:>,exchange:>,@/:all"}
    user = place.site.add_user(place.broker, f"u{next(serial)}", **almost)
    monitor = place.site.add_user(place.broker, f"u{next(serial)}", monitor=True, **almost)
    administrator = place.site.add_user(place.broker, f"u{next(serial)}", admin="all")
    logins = [None, (ADMIN[0], "wrong"), user, monitor, administrator]
    statuses = [web.fetch(place.broker, method, path, login=login).status for login in logins]
    if path.startswith("/healthz"):
        expected = []
    elif (method, path) in MONITORS:
        expected = [401, 401, 403]
    else:
        expected = [401, 401, 403, 403] if path.endswith(ADMINISTRATORS) else [401, 401]
    assert statuses[: len(expected)] == expected
    assert not {401, 403} & set(statuses[len(expected) :])


@pytest.mark.parametrize("action", ["SWITCHOVER", "ADMIT", "ADOPT", "FORCE_ADOPT", "FORCE_MASTER"])
def test_an_operators_command_needs_an_administrator(place, action):
    user = place.site.add_user(
        place.broker, f"u{next(serial)}", read="all", write="all", admin="queue:>", monitor=True
    )
    codes = []
    for name, password in (("", ""), (ADMIN[0], "wrong"), user, ADMIN):
        peer = raw.connect(place.host)
        peer.write(raw.native.Command(request=1, action=action, user=name, password=password))
        codes.append(peer.expect(raw.native.Done).code)
        peer.close()
    assert codes == [raw.native.DENIED] * 3 + [raw.native.FAILED]  # a lone broker has no use for any


@pytest.mark.parametrize(
    ("pattern", "wanted", "verdict"),
    [
        ("queue:a.*", "queue:a.b", "ok"),
        ("queue:a.*", "queue:a.*", "ok"),
        ("queue:a.*", "queue:a.>", "denied"),
        ("queue:a.*", "queue:a.b.c", "denied"),
        ("queue:a.b", "queue:a.*", "denied"),
        ("queue:a.>", "queue:a.*.c", "ok"),
        ("queue:a.>", "queue:>", "denied"),
        ("queue:a.>", "queue:ab", "denied"),
        ("queue:a.>", "topic:a.b", "denied"),
        ("exchange:>", "topic:a", "denied"),
        ("@shop:all", "queue:a", "denied"),
        ("queue:a", "queue:amq.gen-x.>", "denied"),
        ("queue:a", "queue:amq.rabbitmq.reply-to.*", "denied"),
        ("queue:a", "topic:ActiveMQ.Advisory.>", "denied"),
    ],
)
def test_a_wildcard_gets_no_more_than_a_pattern_gives(place, pattern, wanted, verdict):
    user = place.site.add_user(place.broker, f"u{next(serial)}", read=pattern)
    assert visitors.command(place.site, user, "receive", wanted, "--count", "0") == verdict


def test_a_virtual_host_has_rights_of_its_own(place):
    outside = place.site.add_user(place.broker, "outside", admin="queue:>")
    inside = place.site.add_user(place.broker, "inside", admin="@shop:queue:orders")

    def attempt(login, host, queue):
        return visitors.amqp(
            place.host, login, lambda channel: channel.queue_declare(queue), virtual_host=host
        )

    assert (
        attempt(outside, "shop", "orders")
        == attempt(inside, "/", "orders")
        == attempt(inside, "shop", "more")
        == "denied"
    )
    assert attempt(inside, "shop", "orders") == "ok"


def test_a_user_is_shown_only_its_own_destinations(place):
    n = furnish(place)
    user = place.site.add_user(place.broker, "narrow", write=f"queue:{n}.r")
    rows = place.site.api(place.broker, "GET", "destinations", login=user)["destinations"]
    assert [row["destination"] for row in rows] == [f"queue:{n}.r"]
    assert (
        visitors.amqp(place.host, user, lambda channel: channel.queue_declare(f"{n}.q", passive=True))
        == "denied"
    )
    assert visitors.amqp(place.host, user, lambda channel: channel.queue_declare(f"{n}.r")) == "ok"
    assert (
        visitors.amqp(place.host, user, lambda channel: channel.exchange_declare(f"{n}.x", passive=True))
        == "denied"
    )
    place.site.api(place.broker, "PUT", "destinations", 403, login=user, destination=f"queue:{n}.s")
