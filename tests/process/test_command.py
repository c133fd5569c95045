"""The tandemq command, as a person at a shell meets it."""

import base64
import json
import os
import signal
import subprocess

import pytest
from harness import NAMESERVER_PORT, as_input, binary, numbered
from raw import Client, native

COMMANDS = ["send", "receive", "status", "bench"]
COMMANDS += ["switchover", "admit", "adopt", "force-master", "raise-format"]


def test_every_command_has_help(cluster):
    overview = cluster.run("--help", target=[]).succeed().output.decode()
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        text = cluster.run(command, "--help", target=[]).succeed().output.decode()
        assert text.startswith(f"Usage: tandemq {command} ")
        assert "--nameservers" in text


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["sned"], "unknown command 'sned'"),
        (["send"], "needs a destination"),
        (["send", "orders"], "write queue:NAME"),
        (["send", "queue:"], "1 to 255 bytes"),
        (["send", "queue:q", "--property", "colour"], "not NAME=VALUE"),
        (["send", "queue:q", "--property", "n:int=1.5"], "not a 64-bit integer"),
        (["send", "queue:q", "--transaction", "0"], "at least 1"),
        (["receive", "queue:q", "--cuont", "1"], "the nearest is '--count'"),
        (["receive", "queue:q", "--idle", "2"], "--idle"),
        (["receive", "queue:q", "--prefetch", "65536"], "at most 65535"),
        (["bench", "--size", "15"], "at least 16B"),
        (["status", "\x1b[2J"], r"\x1b[2J"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_code_2(cluster, scripted, words, expected):
    process = cluster.run(*words, target=scripted.target)
    assert expected in process.complaint()
    assert process.code == 2


def test_without_an_address_it_says_how_to_give_one(cluster):
    # In an empty network namespace, since something else may be listening on the default address.
    isolated = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*isolated, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this user may not make a network namespace")
    complaint = cluster.launch([*isolated, binary("tandemq"), "send", "queue:q"], "send").complaint()
    assert "127.0.0.1:9876" in complaint
    assert "--nameservers A,B,C, or a lone broker with --broker HOST" in complaint


def test_an_unreachable_server_is_named(cluster):
    host = next(cluster.hosts)
    for words in (["send", "queue:q"], ["status"]):
        for flag in ("--broker", "--nameservers"):
            complaint = cluster.run(*words, "--timeout", "200ms", target=[flag, host]).complaint()
            assert host in complaint
            assert "refused" in complaint


def test_the_wrong_kind_of_server_is_pointed_out(cluster):
    cluster.start_nameservers(1)
    target = ["--broker", f"{cluster.nameservers[0].host}:{NAMESERVER_PORT}"]
    assert "is the port right?" in cluster.run("send", "queue:q", target=target).complaint()


def test_addresses_come_from_variables_and_flags_beat_them(cluster, lone):
    cluster.send([b"hello"], target=[], env={"TANDEMQ_BROKER": lone.host})
    assert cluster.receive(1, env={"TANDEMQ_NAMESERVERS": next(cluster.hosts)}) == [b"hello"]
    assert "not both" in cluster.run("status", "--nameservers", lone.host).complaint()


def test_any_bytes_make_a_line(cluster, lone):
    lines = [b"", b"a\0b", b"\xff\xfe", b"carriage\r", b"x" * 3_000_000, b"", b"no newline"]
    cluster.run("send", "queue:q", data=b"\n".join(lines)).succeed()
    cluster.run("send", "queue:q", data=b"").succeed()
    cluster.expect_exactly(lines)


def test_each_line_is_passed_on_as_it_arrives(cluster, lone):
    sender = cluster.spawn("send", "queue:q")
    receiver = cluster.spawn("receive", "queue:q", "--count", 3)
    for number, line in enumerate(numbered(3), 1):
        sender.write(line + b"\n")
        receiver.wait_for_lines(number)
    assert receiver.succeed().lines == numbered(3)
    sender.succeed()


def test_an_interrupted_send_says_how_far_it_came(cluster, lone):
    sender = cluster.spawn("send", "queue:q", "--transaction", 2)
    sender.write(as_input(numbered(3)))
    assert cluster.receive(2) == numbered(2)
    sender.signal(signal.SIGINT)
    assert "interrupted; lines 1-2 confirmed" in sender.complaint()
    cluster.expect_exactly([])


def test_json_shows_typed_properties_and_any_body(cluster, lone):
    properties = ["colour=red=ish", "n:int=-7", "price:real=1.5", "urgent:bool=true", "a:b=", "n:int=8"]
    cluster.send(["é\0".encode(), b"\xff\x00\x01\x02"], *(f"--property={text}" for text in properties))
    text, data = cluster.receive_json(2)
    assert text["properties"] == {"colour": "red=ish", "n": 8, "price": 1.5, "urgent": True, "a:b": ""}
    assert (text["body"], text["redelivered"], text["deliveries"]) == ("é\0", False, 0)
    assert base64.b64decode(data["body_base64"]) == b"\xff\x00\x01\x02"
    assert int(text["id"]) < int(data["id"])


def test_json_shows_binary_properties(cluster, lone):
    properties = native.Properties(items=[native.Property(name="key", data=b"\0\xff")]).SerializeToString()
    client = Client(lone)
    client.send(1, properties + b"body", properties_size=len(properties))
    [message] = cluster.receive_json(1)
    assert (message["properties"], message["body"]) == ({"key": {"base64": "AP8="}}, "body")


def test_count_leaves_the_other_messages_untouched(cluster, lone):
    cluster.send(numbered(50))
    assert cluster.receive(7) == numbered(7)
    rest = cluster.receive_json(43)
    assert [message["body"].encode() for message in rest] == numbered(43, 7)
    assert not any(message["redelivered"] for message in rest)


def test_idle_ends_receive_but_an_outage_does_not(cluster, lone):
    cluster.send([b"before"])
    assert cluster.run("receive", "queue:q", "--idle", "300ms").succeed().lines == [b"before"]
    cluster.send([b"first"])
    receiver = cluster.spawn("receive", "queue:q", "--idle", "1s")
    receiver.wait_for_lines(1)
    lone.kill()
    cluster.run("send", "queue:q", "--timeout", "1500ms").complaint()  # outlasts the idle time
    assert receiver.running
    lone.start()
    assert receiver.succeed().lines == [b"first"]


def test_a_line_that_cannot_be_written_is_not_acknowledged(cluster, lone):
    cluster.send(numbered(3))
    with open("/dev/full", "wb") as full:
        assert "No space left" in cluster.run("receive", "queue:q", stdout=full).complaint()
    reader, writer = os.pipe()
    os.close(reader)
    assert "Broken pipe" in cluster.run("receive", "queue:q", stdout=writer).complaint()
    os.close(writer)
    cluster.expect_exactly(numbered(3))


def test_a_signal_ends_receive_behind_a_stalled_reader(cluster, lone):
    lines = [line.ljust(999, b".") for line in numbered(1000)]
    cluster.send(lines)
    receiver = cluster.spawn("receive", "queue:q", stdout=subprocess.PIPE)
    receiver.popen.stdout.peek(1)
    receiver.signal(signal.SIGTERM)
    written = receiver.succeed().popen.stdout.read().split(b"\n")[:-1]
    assert written == lines[: len(written)]
    cluster.expect_exactly(lines[len(written) :])


def test_status_of_a_lone_broker(cluster, lone):
    [group] = cluster.status()["groups"]
    assert (group["name"], group["master"]["name"], group["slave"]) == ("", "lone", None)
    assert f"lone    {lone.host}:7650  master" in cluster.run("status").succeed().output.decode()


@pytest.mark.parametrize("flags", [["--in-flight", 1], ["--size", 17], ["--non-persistent"]])
def test_bench_counts_every_message(cluster, lone, flags):
    result = json.loads(cluster.run("bench", "--count", 300, "--json", *flags).succeed().output)
    assert result["messages"] == 300
    assert result["messages_per_second"] > 0
    cluster.expect_exactly([], queue="tandemq.bench")


def test_bench_does_not_eat_other_messages(cluster, lone):
    cluster.send([b"an order"])
    assert "holds other messages" in cluster.run("bench", "queue:q", "--count", 1).complaint()
    assert cluster.receive(1) == [b"an order"]
