"""What each release has stored or said, this one must still take."""

import fcntl
import io
import json
import socket
import tarfile

import contents
import interface
import pytest
from harness import CLIENT_PORT, NAMESERVER_PORT, PATIENCE, REPLICATION_PORT
from raw import native, preamble, prefix, routing
from talk import (
    ACCEPT,
    BATCH,
    CONFIRM,
    MASTER_HOST,
    SAMPLES,
    SMALL,
    accept_link,
    dial,
    follow,
    next_answer,
    numbers_of,
    read_frame,
    split_frame,
)
from web import api


@pytest.fixture(params=sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def sample(request, cluster):
    """Its folder. Its name server runs."""
    folder = cluster.folder / "sample"
    with tarfile.open(request.param) as archive:
        archive.extractall(folder)
    (folder / "nameserver").rename(cluster.add_nameserver().data)
    cluster.nameservers[0].start()
    return folder


def start_master(cluster, sample):
    cluster.add_broker("a", *SMALL, data=sample / "broker").start()
    cluster.brokers["a"].process.wait_for_log("serving as master")
    return cluster.brokers["a"]


def test_its_data_folders_open_whole(cluster, sample):
    cluster.run("verify", sample / "broker", target=[]).succeed()
    contents.check(cluster, start_master(cluster, sample), sample)


def test_its_backup_is_restored(cluster, sample):
    cluster.nameservers.pop().kill()
    cluster.run("restore", sample / "backup", "--data", cluster.folder / "lone", target=[]).succeed()
    broker = cluster.add_broker("lone", *SMALL).start()
    broker.process.wait_for_log("serving as master")
    contents.check(cluster, broker, sample)


def test_its_export_is_imported(cluster, sample):
    cluster.nameservers.pop().kill()
    broker = cluster.start_lone(*SMALL)
    contents.allow_users(cluster, broker)
    document = json.loads((sample / "definitions.json").read_text())
    api(broker, "POST", "definitions", body=document, login=contents.ADMIN)
    contents.expect_definitions(broker, sample, contents.LOGIN)


def test_its_flags_functions_routes_and_metrics_remain(cluster, sample):
    names = interface.names(start_master(cluster, sample), contents.LOGIN)
    assert set((sample / "interface").read_text().splitlines()) - names == set()


def expect_the_same_answers(host, port, protocol, recording):
    """Texts may change, and fields may be added."""
    connection, stream = dial(host, port)
    (greeting, _), *turns = json.loads(recording.read_text())
    connection.sendall(bytes.fromhex(greeting))
    assert read_frame(stream).startswith(bytes.fromhex(greeting)[:6])
    for request, answers in turns:
        connection.sendall(bytes.fromhex(request))
        got = sorted(split_frame(next_answer(stream, protocol)) for _ in answers)
        for now, then in zip(got, sorted(split_frame(bytes.fromhex(each)) for each in answers), strict=True):
            assert (now[0], now[2]) == (then[0], then[2])
            is_welcome = protocol is native and now[0] == native.WELCOME
            assert is_welcome or numbers_of(then[1]).items() <= numbers_of(now[1]).items()


def test_its_client_gets_the_same_answers(cluster, sample):
    expect_the_same_answers(start_master(cluster, sample).host, CLIENT_PORT, native, sample / "native.json")


def test_its_broker_gets_the_same_answers_from_a_name_server(cluster, sample):
    cluster.wait_for_nameservers()
    expect_the_same_answers(cluster.nameservers[0].host, NAMESERVER_PORT, routing, sample / "routing.json")


def as_of_a_later_release(data):
    """Its preamble offers further versions, and each header has a field that is not known yet."""
    unknown, frames = b"\xf8\x7f\1", []
    stream = io.BufferedReader(io.BytesIO(data[8:]))
    for kind, header, body in map(split_frame, iter(lambda: stream.peek(1) and read_frame(stream), b"")):
        frames.append(prefix(kind, len(header + unknown), len(body)) + header + unknown + body)
    return preamble(b"R", newest=99) + b"".join(frames)


peers = pytest.mark.parametrize("disguise", [bytes, as_of_a_later_release])


@peers
def test_its_slave_is_accepted_and_fed(cluster, sample, disguise):
    frames, _ = follow(start_master(cluster, sample).host, disguise((sample / "from-slave").read_bytes()))
    assert frames[0].startswith(b"\x89TQR\0\1")
    assert frames[1][0] == ACCEPT


@pytest.fixture
def master_host(cluster):
    """All samples have the same one, and a slave dials it for as long as it runs. So the tests take turns."""
    with SAMPLES.with_name("talk.py").open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        yield MASTER_HOST
        for process in cluster.processes:
            process.kill()


@peers
def test_its_master_is_followed(cluster, sample, master_host, disguise):
    with (sample / "from-master").open("rb") as stream:
        frames = list(iter(lambda: stream.peek(1) and read_frame(stream), b""))
    last = max(
        int.from_bytes(body[8:16], "big") for kind, _, body in map(split_frame, frames) if kind == BATCH
    )
    with socket.create_server((master_host, REPLICATION_PORT)) as listener:
        listener.settimeout(PATIENCE)
        slave = cluster.add_broker("b", *SMALL, "--master-timeout", "1min").start()
        with accept_link(listener) as connection, connection.makefile("rb") as stream:
            connection.settimeout(PATIENCE)
            connection.sendall(disguise(b"".join(frames)))
            while (frame := read_frame(stream))[0] != CONFIRM or numbers_of(split_frame(frame)[1]).get(
                1
            ) != last:
                pass
    cluster.wait_for_broker(slave, state="stale")
    contents.run_logged_in(cluster, "force-master", "--name", "b", "--yes")
    contents.check(cluster, cluster.wait_for_master(), sample)
