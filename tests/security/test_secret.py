"""The cluster secret, and what a server needs before it listens off loopback."""

import os

import pytest
import raw
from harness import NAMESERVER_PORT, REPLICATION_PORT, binary, numbered
from raw import routing
from secured import SECRET

OTHER = "another secret, as long"
BALLOT = routing.Ballot(counter=10**6, proposer=1)


@pytest.mark.parametrize(
    "frame",
    [
        routing.Register(
            broker=routing.Broker(group="g", name="x", store_id=1, replication_address="x:1"), ttl_ms=9000
        ),
        routing.Unregister(),
        routing.Prepare(group="g", ballot=BALLOT),
        routing.Accept(group="g", ballot=BALLOT, record=routing.Record(version=9)),
    ],
    ids=lambda frame: type(frame).__name__,
)
@pytest.mark.parametrize("tag", [None, b"", bytes(32), "its nonce"])
def test_a_name_server_gives_strangers_routes_and_nothing_else(site, frame, tag):
    site.start_nameservers()
    host = site.cluster.nameservers[0].host
    peer = raw.connect(host, NAMESERVER_PORT, routing)
    if tag is not None:
        peer.write(routing.Proof(nonce=os.urandom(32)))
        answer = peer.expect(routing.Proof, tag=b"")
        peer.write(routing.Proof(tag=answer.nonce if tag == "its nonce" else tag))
    else:
        peer.write(frame)
    [refusal] = peer.read_to_end()
    assert ("secret" in refusal.refusal, refusal.tag) == (True, b"")
    assert not raw.ask_nameserver(host).groups


def test_a_stranger_gets_nothing_from_the_replication_port(site):
    master, slave = site.start_pair()
    slave.stop()
    with raw.socket.create_connection((master.host, REPLICATION_PORT), raw.PATIENCE) as peer:
        follow = b"\x0a\x01g\x12\x01x\x19" + bytes([1] * 8) + b"\x2a\x03x:1"
        peer.sendall(raw.preamble(b"R") + raw.prefix(1, len(follow), 0) + follow)
        said = peer.makefile("rb").read()
    assert said[8] == routing.PROOF
    assert "has not proved" in routing.Proof.FromString(said[16:]).refusal


def test_a_stranger_gets_no_heartbeat(site):
    master, _ = site.start_pair()
    with raw.socket.create_connection((master.host, REPLICATION_PORT), raw.PATIENCE) as peer:
        alive = b"\x09" + bytes([1] * 8)
        peer.sendall(raw.preamble(b"L") + raw.prefix(8, len(alive), 0) + alive)
        said = peer.makefile("rb").read()
    assert said[8] == routing.PROOF
    assert "has not proved" in routing.Proof.FromString(said[16:]).refusal


def test_a_broker_trusts_no_name_server_that_cannot_prove_the_secret(site):
    impostor = raw.Listener(next(site.cluster.hosts), NAMESERVER_PORT, routing)
    broker = site.add_broker("a", "--nameservers", impostor.host).start()
    peer = impostor.accept()
    peer.expect(routing.Proof)
    peer.write(routing.Proof(nonce=bytes(32)))
    peer.write(routing.Proof(tag=peer.expect(routing.Proof).tag))
    assert peer.read_to_end() == []
    broker.process.wait_for_log("different cluster secrets")
    impostor.close()


@pytest.mark.parametrize(
    ("nameservers", "brokers", "words"),
    [
        (SECRET, OTHER, "different cluster secrets"),
        (SECRET, None, "has not proved"),
        (None, SECRET, "only the caller has"),
    ],
)
def test_both_sides_say_that_their_secrets_do_not_fit(site, nameservers, brokers, words):
    def flags(name, secret):
        return ["--secret-file", site.write(name, secret)] if secret else []

    servers = [site.cluster.add_nameserver(*flags("first", nameservers)).start()]
    site.cluster.wait_for_nameservers()
    servers.append(site.cluster.add_broker("a", *flags("second", brokers)).start())
    for server in servers:
        server.process.wait_for_log(words)
    assert site.cluster.status()["groups"] == []


def test_the_secret_changes_in_three_rounds_of_restarts(site):
    site.start_pair()
    cluster = site.cluster
    for number, lines in enumerate(([SECRET, OTHER], [OTHER, SECRET], [OTHER])):
        site.write("secret", "\r\n".join(lines))
        for server in (*cluster.nameservers, *cluster.brokers.values()):
            site.restart(server)
        cluster.send(numbered(1, number))
    cluster.expect_exactly(numbered(3))


@pytest.mark.parametrize(
    ("program", "given", "missing"),
    [
        ("nameserver", [], "--secret-file"),
        ("nameserver", ["secret-file"], None),
        ("broker", [], "--admin-password-file"),
        ("broker", ["secret-file"], "--admin-password-file"),
        ("broker", ["admin-password-file"], None),
        ("broker", ["admin-password-file", "nameservers"], "--secret-file"),
        ("broker", ["admin-password-file", "nameservers", "secret-file"], None),
    ],
)
def test_off_loopback_a_server_needs_its_credentials(site, program, given, missing):
    flags = [f"--{name}={'192.0.2.2' if name == 'nameservers' else site.secret}" for name in given]
    command = [binary(f"tandemq-{program}"), "--check-config", "--host=192.0.2.1", "--data=d", *flags]
    process = site.cluster.launch(command, "check")
    assert missing in process.complaint() if missing else process.succeed()


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (None, "cannot read"),
        (b"\n", "is empty"),
        (b"short\n", "under 16"),
        (b"# the secret of the cluster\n", "no comment"),
        (b"\xff" * 20, "UTF-8"),
        (b"s" * 5000, "1024 bytes"),
        ((b"s" * 20 + b"\n") * 3, "more than 2"),
    ],
    ids=range(7),
)
def test_a_bad_secret_file_is_named(cluster, contents, words):
    path = cluster.folder / "the-secret"
    if contents is not None:
        path.write_bytes(contents)
    complaint = cluster.launch(
        [binary("tandemq-nameserver"), "--check-config", "--data=d", "--secret-file", path], "check"
    ).complaint()
    assert words in complaint
    assert "the-secret" in complaint
