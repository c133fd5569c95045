"""OpenWire on bare sockets: bad input, replays at awkward moments, flow limits, and the redirect."""

import socket

import openwire as wire
import pytest
from harness import NAMESERVER_PORT, binary, wait_until
from openwire import NULL, Client, Wire, array, frame, greeting, integer, nested, string, xid

MIB = 1 << 20
CLASS_NAME = b"org.example.NeverToBeLoaded"
COMMAND_HEAD = integer(1) + NULL
THROWABLE = b"\1" + string(CLASS_NAME) + string("the reason")


def in_messages(depth):
    """An attachment that is a message, which has one too, and so on."""
    inner = NULL
    for _ in range(depth):
        inner = nested(23, COMMAND_HEAD, NULL * 34, inner, NULL * 36)
    return inner


BAD_COMMANDS = {
    "claims 4294967295 bytes": b"\xff\xff\xff\xff\x18",
    "claims 536870912 bytes": integer(1 << 29) + b"\5",
    "type 0 is malformed": frame(b""),
    "type is unknown": frame(b"\xc8" + COMMAND_HEAD),
    "ends too soon": frame(b"\x12" + COMMAND_HEAD + NULL * 8 + b"\1\x7f\xff\xff\xff"),
    "bytes after its last field": frame(b"\x0a" + COMMAND_HEAD + b"x"),
    "does not fit its place": frame(b"\4" + COMMAND_HEAD + nested(31, COMMAND_HEAD, integer(1), THROWABLE)),
    "not modified UTF-8": frame(b"\x0e" + COMMAND_HEAD + string(b"\xff")),
    "nested too deeply": frame(in_messages(2000)[1:]),
}


@pytest.fixture
def start(cluster):
    """Starts a lone broker with these policies and flags."""

    def start(policies="", *flags):
        (cluster.folder / "broker.conf").write_text(policies)
        return cluster.start_lone("--config", cluster.folder / "broker.conf", *flags)

    return start


@pytest.mark.parametrize("reason", BAD_COMMANDS)
def test_a_bad_command_closes_its_connection_with_a_logged_reason(lone, reason):
    bystander, client = Client(lone, "bystander"), Client(lone)
    client.socket.sendall(BAD_COMMANDS[reason])
    assert reason in client.read_all()[-1].text
    lone.process.wait_for_log(reason)
    assert bystander.send(b"unharmed").exception is None


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", "does not speak OpenWire"),
        (greeting(8), "version 8, and the broker 9 to 12"),
        (greeting() + integer(MIB) + b"\x18", "the limit is 16384"),
    ],
)
def test_a_bad_beginning_is_hung_up_on(lone, data, reason):
    stranger = Wire(lone.host)
    stranger.socket.sendall(data)
    stranger.read_all()
    lone.process.wait_for_log(reason)


def test_a_request_out_of_place_or_unsupported_gets_an_exception(lone):
    early = Wire(lone.host)
    early.socket.sendall(greeting() + frame(b"\4" + integer(1) + b"\1" + NULL))
    assert [early.read() for _ in range(3)][-1].exception == "javax.jms.IllegalStateException"
    client = Client(lone)
    assert "not supported" in client.write(14, string("shutdown"), wait=True).text
    assert "not supported" in client.write(29, client.message(b""), string("url"), NULL * 2, wait=True).text
    assert "not been started" in client.send(b"", transaction=xid("unknown")).text
    assert client.step(xid("x" * 65), wire.BEGIN).text.endswith("xaErrorCode:-5")
    assert (
        "another connection" in client.write(8, NULL, nested(102, string("d:1")), NULL * 10, wait=True).text
    )


def test_properties_that_a_consumer_could_not_read_are_refused(cluster, lone):
    client = Client(lone)
    lists = integer(1) + b"\0\1a" + (b"\x0c" + integer(1)) * 5000 + NULL
    for properties in (integer(2**31 - 1), lists, integer(1) + b"\0\1\xff\0"):
        assert "malformed" in client.send(b"bad", properties=array(properties)).text
    cluster.expect_exactly([])


@pytest.mark.parametrize("size", [MIB + 1, 8 * MIB])
def test_an_oversized_message_is_refused_and_fails_its_transaction(cluster, start, size):
    client = Client(start("", "--max-message-size", "1MiB"))
    assert client.send(bytes(size)).exception == "javax.jms.ResourceAllocationException"
    client.step(xid("t"), wire.BEGIN)
    client.send(b"the small half", wait=False, transaction=xid("t"))
    client.send(bytes(size), wait=False, transaction=xid("t"))
    assert "larger than" in client.step(xid("t"), wire.COMMIT_AT_ONCE).text
    client.send(b"fits")
    cluster.expect_exactly([b"fits"])


def test_a_class_name_reaches_another_client_only_as_text(lone):
    sender, reader, undertaker = (Client(lone, name) for name in "abc")
    sender.send(b"body", attachment=nested(16, COMMAND_HEAD, THROWABLE, NULL))
    reader.subscribe()
    delivered = reader.take(wire.DISPATCH)
    reader.acknowledge(delivered, delivered, kind=wire.POISON, cause=THROWABLE)
    undertaker.subscribe("ActiveMQ.DLQ")
    dead = undertaker.take(wire.DISPATCH)
    assert dead.body == b"body" and CLASS_NAME + b": the reason" in dead.data
    assert (delivered.data + dead.data).count(CLASS_NAME) == 1


def reconnect(cluster, name="c"):
    """The same client on the next master, with its consumer."""
    client = Client(cluster.fail_over()[0], name, reconnect=True)
    client.subscribe("in", prefetch=0)
    return client


def replay(client, *last_steps, lost_ack):
    """A branch that sends one message, with the command ids that it had the first time."""
    client.command_id, client.sent = 100, 0
    client.step(xid("t"), wire.BEGIN)
    client.send(b"out", transaction=xid("t"))
    client.command_id += lost_ack
    return [client.step(xid("t"), step) for step in (wire.END, *last_steps)][-1]


def test_a_replayed_branch_commits_only_if_no_acknowledgement_can_be_missing(pair):
    client = reconnect(pair)
    assert replay(client, wire.PREPARE, lost_ack=True).text.endswith("xaErrorCode:100")
    assert client.step(xid("t"), wire.ROLLBACK).exception is None
    pair.expect_exactly([])
    assert replay(reconnect(pair), wire.PREPARE, wire.COMMIT, lost_ack=False).exception is None
    pair.expect_exactly([b"out"])


def test_a_branch_that_was_prepared_or_committed_is_replayed_to_no_effect(pair):
    assert replay(Client(pair.wait_for_pair()[0]), wire.PREPARE, lost_ack=True).type == wire.VOTE
    for _ in ("prepared", "committed"):
        client = reconnect(pair)
        assert replay(client, wire.PREPARE, wire.COMMIT, lost_ack=True).exception is None
    client.step(xid("t"), wire.BEGIN)
    client.send(b"the xid again", transaction=xid("t"))
    for step in (wire.END, wire.PREPARE, wire.COMMIT):
        assert client.step(xid("t"), step).exception is None
    pair.expect_exactly([b"out", b"the xid again"])


def test_a_producer_that_ignores_its_window_overfills_a_queue_only_so_far(start):
    client = Client(start("[queue q]\nmax-messages = 1\n"))
    client.subscribe("other")
    client.open_producer(window=1)
    for _ in range(20):
        client.send(bytes(MIB), wait=False)
    client.flush()
    answers = [each.type for each in client.unasked if each.type in (wire.PRODUCER_ACK, wire.ERROR)]
    assert answers == [wire.PRODUCER_ACK] + [wire.PRODUCER_ACK, wire.ERROR] * 3
    assert "is full" in client.take(wire.ERROR).text


def test_a_connection_that_only_sends_is_paused_at_a_full_queue(cluster, start):
    broker = start("[queue q]\nmax-messages = 2\n")
    client = Client(broker)
    lines = [b"%d" % number for number in range(50)]
    for line in lines:
        client.send(line, wait=False)
    broker.process.wait_for_log("holding back client c: the queue q is full")
    assert cluster.receive(len(lines)) == lines


def refuses(host):
    try:
        socket.create_connection((host, wire.PORT)).close()
    except ConnectionRefusedError:
        return True
    return False


def test_only_the_master_listens_if_nobody_is_passed_on(cluster):
    pair = cluster.start_pair("--pass-clients-on=false")
    master, slave = pair.wait_for_pair()
    assert refuses(slave.host) and not refuses(master.host)
    pair.run("switchover").succeed()
    wait_until(lambda: refuses(master.host) and not refuses(slave.host), "the port to move")


def test_a_port_in_use_is_reported_at_the_start(cluster):
    host = next(cluster.hosts)
    command = [binary("tandemq-broker"), "--host", host, "--data", cluster.folder / "data"]
    with socket.create_server((host, wire.PORT)):
        assert f"--openwire-port: cannot listen on {host}" in cluster.launch(command, "broker").complaint()
        cluster.launch([*command, "--openwire-port", "off"], "broker").wait_for_log("serving")


def ask(nameserver):
    client = Wire(nameserver.host, NAMESERVER_PORT)
    client.socket.sendall(greeting())
    return client


def brokers_in(commands):
    assert [command.type for command in commands] == [1, wire.CONTROL, wire.DISPATCH]
    return wire.Fields(commands[1].data[11:]).bytes().decode()


def test_a_name_server_names_the_master_first_and_then_the_slave(cluster):
    master, slave = cluster.start_pair("--advertise-openwire-port", "7", nameservers=1).wait_for_pair()
    expected = f"tcp://{master.host}:7,tcp://{slave.host}:7"
    wait_until(lambda: brokers_in(ask(cluster.nameservers[0]).read_all()) == expected, expected)


def test_a_name_server_says_nothing_until_it_knows_a_master(cluster):
    cluster.start_nameservers(1)
    nameserver = cluster.nameservers[0]
    assert ask(nameserver).read_all() == []
    nameserver.process.wait_for_log("no master with an OpenWire port is known")
    broker = cluster.add_broker("a").start()
    commands = wait_until(lambda: ask(nameserver).read_all(), "a redirect")
    assert brokers_in(commands) == f"tcp://{broker.host}:{wire.PORT}"


def test_among_several_groups_clients_go_to_the_named_default_or_else_the_oldest(cluster):
    told, untold = cluster.add_nameserver("--default-group", "h").start(), cluster.add_nameserver().start()
    for group in "gh":
        cluster.add_broker(group, group=group).start()
        cluster.wait_for_master(name=group)
    commands = wait_until(lambda: ask(told).read_all(), "a redirect")
    assert brokers_in(commands) == f"tcp://{cluster.brokers['h'].host}:{wire.PORT}"
    commands = wait_until(lambda: ask(untold).read_all(), "a redirect")
    assert brokers_in(commands) == f"tcp://{cluster.brokers['g'].host}:{wire.PORT}"
