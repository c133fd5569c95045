"""A release's sample: the folders of a broker and a name server, a backup, an export, the names
of its interface, and four conversations.

To record one: TANDEMQ_BUILD=build PYTHONPATH=tests:tests/process python3 tests/compat/record.py
A sample that has been released is never recorded again.
"""

import json
import re
import shutil
import socket
import subprocess
import tarfile
import tempfile
from pathlib import Path

import contents
import harness
import interface
from harness import CLIENT_PORT, NAMESERVER_PORT, REPLICATION_PORT, SOURCE, binary
from raw import generate, native, preamble, prefix, routing
from talk import (
    BATCH,
    MASTER_HOST,
    SAMPLES,
    SMALL,
    SNAPSHOT,
    accept_link,
    dial,
    follow,
    next_answer,
    numbers_of,
    read_frame,
    split_frame,
)
from web import api

RECORD_TYPES = set(generate("journal")[0].Type.values()) - {0}
ROW_KINDS = set(re.findall(r"ROW_\w+ = '(.)'", (SOURCE / "broker" / "core" / "keys.h").read_text()))


def native_script():
    """Requests, each with the number of its answers. It yields them, and is sent the last answer."""
    yield preamble(), b"", 1
    login = {"user": contents.LOGIN[0], "password": contents.LOGIN[1]}
    yield native.Hello(client_id=b"a recorded client"[:16], **login), b"", 1
    yield native.Send(sequence=1, name="talk", priority=1), b"sent", 1
    yield native.Send(sequence=2, name="no,,name"), b"refused", 1
    yield native.Send(name="talk", transacted=True), b"staged", 0
    yield native.Commit(request=1, sequence=3), b"", 1
    yield native.Resolve(request=2, sequence=3), b"", 1
    delivery = yield (
        native.Subscribe(subscription=1, name="old.ranked", prefetch=9, selector="JMSPriority > 4"),
        b"",
        2,
    )
    identity = numbers_of(split_frame(delivery)[1])[2]
    yield native.Settle(request=3, subscription=1, ids=[identity], transacted=True), b"", 1
    yield native.Rollback(request=4), b"", 2
    yield native.Settle(request=5, subscription=1, ids=[identity]), b"", 1
    yield native.Unsubscribe(request=6, subscription=1), b"", 1
    yield native.Subscribe(subscription=2, name="old.once", prefetch=9, browse=True), b"", 3
    yield native.Subscribe(subscription=3, kind=native.STREAM, name="old.s", durable="c", prefetch=1), b"", 2
    yield native.Forget(request=7, durable="old.a"), b"", 1
    forward = {"name": "talk", "identity": b"i", "trail": "0123456789abcdef,"}
    yield native.Forward(sequence=4, **forward), b"forwarded", 1
    yield native.Probe(queues=["talk"]), b"", 1


def routing_script():
    """What a broker of another group says, and then a client."""
    yield preamble(b"N"), b"", 1
    place = {"host": MASTER_HOST, "port": 1, "replication_address": f"{MASTER_HOST}:2"}
    broker = routing.Broker(
        group="h", name="x", store_id=1, role=routing.MASTER, epoch=1, serving=True, **place
    )
    yield routing.Register(broker=broker, ttl_ms=60000), b"", 1
    ballot = routing.Ballot(counter=1, proposer=1)
    yield routing.Prepare(group="h", ballot=ballot), b"", 1
    member = routing.Member(store_id=1, name="x", replication_address=place["replication_address"])
    record = routing.Record(version=1, history_id=1, epoch=1, master=member, voters=[1])
    yield routing.Accept(group="h", ballot=ballot, record=record), b"", 1
    yield routing.Query(group="h"), b"", 1


def record_talk(host, port, protocol, script):
    connection, stream = dial(host, port)
    turns, answers = [], [None]
    while True:
        try:
            request, body, count = script.send(answers[-1] if answers else None)
        except StopIteration:
            return json.dumps(turns, indent=1)
        if not isinstance(request, bytes):
            header = request.SerializeToString()
            request = (
                prefix(protocol.Type.Value(type(request).__name__.upper()), len(header), len(body))
                + header
                + body
            )
        connection.sendall(request)
        answers = [next_answer(stream, protocol) for _ in range(count)]
        turns.append([request.hex(), [answer.hex() for answer in answers]])


def record_follow(cluster):
    with socket.create_server((MASTER_HOST, REPLICATION_PORT)) as listener:
        slave = cluster.add_broker("b", *SMALL).start()
        connection = accept_link(listener)
        connection.sendall(preamble(b"R"))
        with connection, connection.makefile("rb") as stream:
            request = read_frame(stream) + read_frame(stream)
    slave.kill()
    return request


def record_types_in(frames):
    found = set()
    for kind, _, body in map(split_frame, frames):
        records = body[32:] if kind == BATCH else b""
        while records:
            found.add(records[0])
            records = records[8 + int.from_bytes(records[1:4], "big") + int.from_bytes(records[4:8], "big") :]
    return found


def row_kinds_in(frames):
    found = set()
    rows = b"".join(body for kind, _, body in map(split_frame, frames) if kind == SNAPSHOT)
    while rows:
        found.add(chr(rows[5]))
        rows = rows[5 + rows[0] + int.from_bytes(rows[1:5], "big") :]
    return found


def record(cluster, out):
    cluster.start_nameservers(1)
    broker = cluster.add_broker("a", *SMALL, host=MASTER_HOST).start()
    cluster.wait_for_master()
    broker.stop()
    request = record_follow(cluster)
    broker.start()
    cluster.wait_for_master()

    contents.fill(cluster, broker, "old")
    contents.add_user(cluster, broker)
    contents.run_logged_in(cluster, "backup", cluster.folder / "forces a checkpoint")
    contents.remove_user(cluster, broker)
    contents.fill(cluster, broker, "new")
    contents.add_user(cluster, broker)
    frames, _ = follow(MASTER_HOST, request)
    missing = ROW_KINDS - row_kinds_in(frames)
    assert not missing, f"the checkpoint has no rows of the kinds {missing}"
    missing = RECORD_TYPES - record_types_in(frames)
    assert not missing, f"the journal behind the checkpoint has no records of the types {missing}"
    broker.kill()
    shutil.copytree(broker.data, out / "broker", ignore=shutil.ignore_patterns("ballast", "LOG*", "*.spare"))
    shutil.copytree(cluster.nameservers[0].data, out / "nameserver")
    (out / "from-slave").write_bytes(request)
    (out / "from-master").write_bytes(b"".join(frames))

    broker.start()
    cluster.wait_for_master()
    contents.run_logged_in(cluster, "backup", out / "backup")
    definitions = api(broker, "GET", "definitions", login=contents.LOGIN)
    (out / "definitions.json").write_text(json.dumps(definitions, indent=1))
    (out / "interface").write_text("\n".join(sorted(interface.names(broker, contents.LOGIN))))
    (out / "native.json").write_text(record_talk(MASTER_HOST, CLIENT_PORT, native, native_script()))
    nameserver = cluster.nameservers[0].host
    (out / "routing.json").write_text(record_talk(nameserver, NAMESERVER_PORT, routing, routing_script()))


def without_owner(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def main():
    version = subprocess.check_output([binary("tandemq"), "--version"], text=True).split()[-1]
    with tempfile.TemporaryDirectory() as folder, harness.Cluster(folder) as cluster:
        out = Path(folder) / "sample"
        out.mkdir()
        record(cluster, out)
        with tarfile.open(SAMPLES / f"{version}.tar.xz", "w:xz") as archive:
            archive.add(out, ".", filter=without_owner)


if __name__ == "__main__":
    main()
