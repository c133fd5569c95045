"""TLS on every port."""

import contextlib
import hashlib
import random
import shutil
import signal
import socket
import ssl
import subprocess
import time

import pika
import pytest
import visitors
import web
from harness import PATIENCE, SOURCE, binary, numbered, wait_until
from secured import ADMIN, Authority, openssl
from stall import stalled_loop

PORTS = (7650, 7651, 61616, 5672, 61613, 10911, 8161)
SEND = "SEND\ndestination:/queue/q"


def shake_hands(context, host, port):
    return context.wrap_socket(socket.create_connection((host, port), PATIENCE), server_hostname=host)


def read_to_end(peer, port):
    """Beneath any TLS. RocketMQ's connections end with a reset."""
    data = b""
    with contextlib.suppress(*[ConnectionResetError] * (port == 10911)):
        while part := socket.socket.recv(peer, 4096):
            data += part
    return data


def java_trust(authority):
    store = authority.folder / "trust.p12"
    words = ["-importcert", "-noprompt", "-file", authority.path, "-keystore", store, "-storepass", "unused"]
    subprocess.run(["keytool", *words], check=True, capture_output=True)
    return {"javax.net.ssl.trustStore": store, "javax.net.ssl.trustStorePassword": "unused"}


def test_every_client_works_over_tls_and_no_port_without(site, authority):
    site.use_tls(authority).start_pair()
    cluster = site.cluster
    master, _ = cluster.fail_over()
    nameserver = cluster.nameservers[0]
    jms = visitors.Jms(cluster, **java_trust(authority))
    assert [
        visitors.command(site, ADMIN, "send", "queue:q"),
        jms.visit(f"failover:(ssl://{nameserver.host}:9876)", ADMIN, "send"),
        visitors.amqp(
            master.host,
            ADMIN,
            lambda c: c.basic_publish("", "q", "x"),
            port=5672,
            ssl_options=pika.SSLOptions(site.context, master.host),
        ),
        visitors.stomp(master.host, ADMIN, SEND, site.context),
        visitors.stomp_over_websocket(master.host, ADMIN, SEND, site.context),
    ] == ["ok"] * 5
    assert cluster.run("destinations", "--match", "q").succeed().lines[1].split()[:4] == [
        b"queue:q",
        b"/",
        b"-",
        b"5",
    ]
    assert web.fetch(nameserver, "GET", "/routes", tls=site.context, port=9876).status == 200
    for host, port in [(nameserver.host, 9876), *((master.host, port) for port in PORTS)]:
        with socket.create_connection((host, port), PATIENCE) as peer:
            peer.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            assert read_to_end(peer, port).hex() == "1503030002020a15030300020100"
    master.process.wait_for_log("it does not speak TLS")


def test_large_messages_pass_a_slow_reader_and_a_failover_whole(site, authority):
    site.use_tls(authority).start_pair("--journal-retain", "0", "--memory-limit", "16MiB")
    chooser = random.Random(1)
    sizes = [*range(16370, 16390), 1, 65535, 65536, 9_000_000, *[300_000] * 40]
    lines = [chooser.randbytes(size).replace(b"\n", b" ") for size in sizes] + numbered(20000)
    sender = site.cluster.spawn("send", "queue:q")
    receiver = site.cluster.spawn("receive", "queue:q", "--count", len(lines), stdout=subprocess.PIPE)
    sender.write(b"".join(line + b"\n" for line in lines[:50]))
    site.cluster.fail_over()
    sender.write(b"".join(line + b"\n" for line in lines[50:]))
    sender.succeed()
    got = receiver.popen.stdout.read().split(b"\n")[:-1]
    receiver.succeed().popen.stdout.close()
    assert [hashlib.md5(line).digest() for line in got] == [hashlib.md5(line).digest() for line in lines]


@pytest.mark.parametrize("command", [("send", "queue:q"), ("status",), ("destinations",)])
def test_a_client_says_what_is_wrong_with_tls(site, authority, tmp_path, command):
    site.use_tls(authority).start_nameservers(count=2)
    plain = site.cluster.add_broker("plain")
    plain.command = plain.command[: plain.command.index("--nameservers")]
    plain.start().process.wait_for_log("serving")
    host = next(site.cluster.hosts)
    misnamed = site.cluster.launch(
        [
            binary("tandemq-nameserver"),
            "--host",
            host,
            "--data",
            tmp_path / "d",
            *authority.issue("x", "127.0.0.1").flags,
        ],
        "ns",
    )
    misnamed.wait_for_log("listening")

    def complaint(*target):
        return site.cluster.run(*command, "--timeout", "10min", target=target).complaint()

    assert "speaks TLS, and this side does not" in complaint(*site.cluster.addresses)
    assert "certificate is refused" in complaint(
        *site.cluster.addresses, "--tls-ca", Authority(tmp_path / "other").path
    )
    assert "certificate is refused" in complaint(*site.cluster.addresses, "--tls")
    assert "IP address mismatch" in complaint("--nameservers", host, "--tls-ca", authority.path)
    assert "does not speak TLS" in complaint("--broker", plain.host, "--tls-ca", authority.path)


def test_a_broker_checks_its_name_servers_certificate(site, authority, tmp_path):
    site.use_tls(authority).start_nameservers()
    site.authority = Authority(tmp_path / "other")
    site.add_broker("a").start().process.wait_for_log("certificate is refused")


def test_a_client_certificate_is_required_and_logs_in(site, authority, tmp_path):
    cluster = site.use_tls(authority).cluster
    shop, nobody = authority.issue("shop"), authority.issue("nobody")
    cluster.client_flags += nobody.flags
    site.context = authority.context(nobody)
    site.start_nameservers("--tls-client-ca", authority.path)
    for name in "ab":
        site.add_broker(name, "--tls-client-ca", authority.path).start()
    master, _ = cluster.wait_for_pair()
    cluster.run("users", "add", "shop", "--no-password", "--write", "queue:q").succeed()

    for context in (authority.context(), authority.context(Authority(tmp_path / "other").issue("shop"))):
        for host, port in [(cluster.nameservers[0].host, 9876), *((master.host, port) for port in PORTS)]:
            with pytest.raises(ssl.SSLError, match="ALERT"), shake_hands(context, host, port) as peer:
                peer.recv(1)
    assert "certificate required" in site.run_as(ADMIN, "send", "queue:q").complaint()
    assert (
        "no user has the certificate's name"
        in site.run_as(None, "send", "queue:q", *nobody.flags).complaint()
    )
    context = authority.context(shop)
    external = {
        "credentials": pika.credentials.ExternalCredentials(),
        "port": 5672,
        "ssl_options": pika.SSLOptions(context, master.host),
    }
    for queue, verdict in (("q", "ok"), ("r", "denied")):
        assert [
            visitors.command(site, None, "send", f"queue:{queue}", *shop.flags),
            visitors.command(site, None, "create", f"queue:{queue}", *shop.flags),
            visitors.stomp(master.host, None, f"SEND\ndestination:/queue/{queue}", context),
            visitors.amqp(
                master.host, None, lambda c, queue=queue: c.basic_publish("", queue, "x"), **external
            ),
        ] == [verdict] * 4
    assert visitors.stomp(master.host, ("shop", "any"), SEND, site.context) == "denied"


def test_heartbeats_go_on_under_tls_and_with_a_reloaded_certificate(site, authority):
    master, slave = site.use_tls(authority).start_pair("--disk-timeout", "2s")
    renewed = authority.issue(master.host, master.host)
    master.process.signal(signal.SIGHUP)
    master.process.wait_for_log("reloaded the certificates")
    with stalled_loop(master):
        with shake_hands(authority.context(), master.host, 7651) as peer:
            assert peer.getpeercert(binary_form=True) == ssl.PEM_cert_to_DER_cert(renewed.path.read_text())
        assert slave.process.wait_for_log("lost master .: (.*)\n")[1] == "its loop is stuck"


def test_a_reload_changes_the_certificate_and_keeps_connections(site, authority, tmp_path):
    lone = site.use_tls(authority).start_lone()
    receiver = site.cluster.spawn("receive", "queue:q", "--count", "2")
    site.cluster.send([b"before"])
    receiver.wait_for_lines(1)
    successor = Authority(tmp_path / "successor")
    renewed = successor.issue("renewed", lone.host)

    shutil.copy(renewed.path, authority.folder / f"{lone.host}.crt")
    lone.process.signal(signal.SIGHUP)
    lone.process.wait_for_log("keeping the old certificates.*is not the certificate's key")
    shake_hands(authority.context(), lone.host, 8161).close()

    shutil.copy(renewed.key, authority.folder / f"{lone.host}.key")
    openssl(
        "x509",
        "-in",
        renewed.path,
        "-key",
        renewed.key,
        "-days",
        "-1",
        "-out",
        authority.folder / f"{lone.host}.crt",
    )
    lone.process.signal(signal.SIGHUP)
    lone.process.wait_for_log("keeping the old certificates.*has expired")
    samples = web.SAMPLE.findall(web.fetch(lone, "GET", "/metrics", login=ADMIN, tls=site.context).text)
    [expiry] = [int(value) for name, _, value in samples if name.startswith("certificate_expiry")]
    assert round((expiry - time.time()) / 86400) == 2

    shutil.copy(renewed.path, authority.folder / f"{lone.host}.crt")
    lone.process.signal(signal.SIGHUP)
    lone.process.wait_for_log("reloaded the certificates")
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(authority.context(), lone.host, 8161)
    assert visitors.stomp(lone.host, ADMIN, SEND + "\npersistent:true", successor.context()) == "ok"
    assert receiver.succeed().lines == [b"before", b""]


def test_haproxy_finds_the_master_of_a_secured_pair(site, authority):
    brokers = site.use_tls(authority).start_pair()
    proxy = next(site.cluster.hosts)
    env = {
        "PROXY_HOST": proxy,
        "BROKER_A": brokers[0].host,
        "BROKER_B": brokers[1].host,
        "BROKER_CA": str(authority.path),
    }
    site.cluster.launch(["haproxy", "-db", "-f", SOURCE / "deploy" / "haproxy.cfg"], "haproxy", env=env)
    context = authority.context()
    context.check_hostname = False

    def sends():
        with contextlib.suppress(OSError, visitors.websocket.WebSocketException):
            return visitors.stomp_over_websocket(proxy, ADMIN, SEND, context) == "ok"

    wait_until(sends, "the proxy")
    site.cluster.fail_over()
    wait_until(sends, "the proxy to follow")


def test_a_running_cluster_moves_to_tls_in_three_rounds_of_restarts(site, authority):
    cluster = site.cluster
    site.start_pair()
    servers = (*cluster.nameservers, *cluster.brokers.values())
    for step in ("certificates", "trust", "only"):
        for server in servers:
            if step == "certificates":
                server.command += [*authority.issue(server.host, server.host).flags, "--tls-optional"]
            elif step == "only":
                server.command.remove("--tls-optional")
            elif server not in cluster.nameservers:
                server.command += ["--tls-ca", authority.path]
            site.restart(server)
        if step == "trust":
            site.use_tls(authority)
        cluster.send([step.encode()])
    cluster.expect_exactly([b"certificates", b"trust", b"only"])


def test_optional_tls_takes_both_kinds_of_client(site, authority):
    lone = site.use_tls(authority).start_lone("--tls-optional")
    assert [visitors.stomp(lone.host, ADMIN, SEND, context) for context in (None, site.context)] == ["ok"] * 2


def test_broken_handshakes_and_records_harm_nobody(site, authority):
    lone = site.use_tls(authority).start_lone()
    chooser = random.Random(2)
    for port in (7650, 61616, 5672, 61613, 10911, 8161):
        for data in (b"\x16", b"\x16\x03\x01\xff\xff", b"\x16\x03\x01\x00\x40" + chooser.randbytes(64)):
            with socket.create_connection((lone.host, port), PATIENCE) as peer:
                peer.sendall(data)
        with shake_hands(site.context, lone.host, port) as peer:
            socket.socket.sendall(peer, b"\x17\x03\x03\x00\x40" + chooser.randbytes(64))
            read_to_end(peer, port)
    site.cluster.send([b"kept"])
    lone.stop()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--tls-cert {cert}", "together"),
        ("--tls-cert {cert} --tls-key {other_key}", "is not the certificate's key"),
        ("--tls-cert {key} --tls-key {key}", "no usable certificate"),
        ("--tls-cert {cert}x --tls-key {key}", "cannot read"),
        ("--tls-client-ca {cert}", "need --tls-cert"),
        ("--tls-cert {cert} --tls-key {key} --tls-client-ca {cert} --tls-optional", "get round"),
        ("--tls-cert {cert} --tls-key {key} --nameservers 127.0.0.1", "needs --tls-ca"),
        ("--tls-ca {cert} --nameservers 127.0.0.1", "needs --tls-cert"),
        (
            "--tls-cert {cert} --tls-key {key} --tls-ca {ca} --nameservers 127.0.0.1 --host 127.0.0.2",
            "not for 127.0.0.2",
        ),
        (
            "--tls-cert {cert} --tls-key {key} --tls-ca {cert} --nameservers 127.0.0.1",
            "authorities refuse it",
        ),
        ("--tls-ca {key}", "holds no certificate"),
    ],
)
def test_bad_tls_options_are_refused_by_the_check(cluster, authority, flags, words):
    own = authority.issue("own", "127.0.0.1")
    flags = flags.format(ca=authority.path, cert=own.path, key=own.key, other_key=authority.own.key).split()
    assert (
        words
        in cluster.launch(
            [binary("tandemq-broker"), "--check-config", "--data=d", *flags], "check"
        ).complaint()
    )
