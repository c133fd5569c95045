"""Who a client is, when a load balancer or another broker stands between it and the master."""

import socket
import ssl
import struct

import pytest
import raw
import web
from harness import PATIENCE, wait_until
from secured import ADMIN, login_of

STOMP_PORT = 61613
V2_START = b"\r\n\r\n\0\r\nQUIT\n"


def v1(client):
    return f"PROXY TCP4 {client} 192.0.2.200 4711 61613\r\n".encode()


def v2(client):
    body = (
        socket.inet_pton(socket.AF_INET6, client) + bytes(16) + struct.pack(">HH", 4711, 61613) + b"\4\0\1x"
    )
    return V2_START + b"\x21\x21" + struct.pack(">H", len(body)) + body


def connect(broker, login=None, tls=None, source=None, header=b""):
    """A STOMP connection, and the broker's first answer."""

    def attempt():
        try:
            return socket.create_connection((broker.host, STOMP_PORT), PATIENCE, source and (source, 0))
        except ConnectionRefusedError:  # a slave opens the port once it has heard from its master
            return None

    client = wait_until(attempt, "the port to open")
    for byte in header:
        client.sendall(bytes([byte]))
    if tls:
        client = tls.wrap_socket(client, server_hostname=broker.host)
    credentials = "login:{}\npasscode:{}\n".format(*login) if login else ""
    client.sendall(f"CONNECT\n{credentials}\n\0".encode())
    return client, client.recv(4096).decode()


def send(client, queue, body, receipt=""):
    client.sendall(f"SEND\ndestination:/queue/{queue}\npersistent:true\n{receipt}\n{body}\0".encode())


def stomp_connections(site, master, **options):
    listed = site.api(master, "GET", "connections", **options)["connections"]
    return [each for each in listed if each["protocol"] == "stomp"]


def test_a_certificate_and_its_rights_carry_over_and_the_brokers_own_never_counts(site, authority):
    site.use_tls(authority)
    own = authority.issue("operator")
    site.cluster.client_flags += ["--tls-cert", own.path, "--tls-key", own.key]
    site.context = authority.context(own)
    master, slave = site.start_pair("--tls-client-ca", authority.path)
    site.add_user(master, "shop", write="queue:orders")
    site.add_user(master, slave.host, admin="all")
    shop = authority.context(authority.issue("shop"))
    client, answer = connect(slave, tls=shop)
    assert answer.startswith("CONNECTED")
    [listed] = stomp_connections(site, master)
    assert (listed["user"], listed["tls"], listed["passed_on"]) == ("shop", True, True)
    assert listed["peer"] == "{}:{}".format(*client.getsockname())
    send(client, "payments", "no", "receipt:1\n")
    assert client.recv(4096).startswith(b"ERROR")
    web.api(slave, "GET", "users", 403, tls=shop)
    assert "no user has the certificate's name, operator" in connect(slave, tls=site.context)[1]
    with pytest.raises((ssl.SSLError, ConnectionError)):
        connect(slave, ADMIN, tls=authority.context())


def test_failed_logins_count_against_the_client_and_not_the_slave(site):
    master, slave = site.start_pair("--max-failed-logins", "2")
    stale, sound = next(site.cluster.hosts), next(site.cluster.hosts)
    login = site.add_user(master, "shop")
    for _ in range(2):
        assert "is wrong" in connect(slave, ("shop", "old"), source=stale)[1]
    assert "too many logins" in connect(master, login, source=stale)[1]
    assert connect(slave, login, source=sound)[1].startswith("CONNECTED")
    assert f"a login from {stale} has failed" in master.process.log


@pytest.mark.parametrize("is_encrypted", [False, True], ids=["plain", "tls"])
def test_a_listed_balancer_names_its_clients(site, authority, is_encrypted):
    tls = site.use_tls(authority).context if is_encrypted else None
    balancer = next(site.cluster.hosts)
    master, slave = site.start_pair(
        "--max-failed-logins", "2", "--proxy-protocol-from", f"::1, {balancer}/32"
    )
    login = site.add_user(master, "shop")
    through = {"tls": tls, "source": balancer}
    for _ in range(2):
        connect(master, ("shop", "old"), header=v1("192.0.2.1"), **through)
    assert "too many logins" in connect(slave, login, header=v1("192.0.2.1"), **through)[1]
    sound = [
        connect(master, login, header=v1("192.0.2.2"), **through),
        connect(slave, login, header=v2("2001:db8::3"), **through),
        connect(master, login, header=V2_START + b"\x20\0\0\0", **through),
    ]
    assert all(answer.startswith("CONNECTED") for _, answer in sound)
    peers = {each["peer"] for each in stomp_connections(site, master) if each["user"]}
    assert peers == {"192.0.2.2:4711", "[2001:db8::3]:4711", "{}:{}".format(*sound[2][0].getsockname())}


def test_only_a_listed_balancer_may_and_must_send_the_header(site):
    balancer = next(site.cluster.hosts)
    broker = site.start_lone("--proxy-protocol-from", balancer)
    assert connect(broker, ADMIN, source=balancer)[1] == ""
    broker.process.wait_for_log("has sent no PROXY header")
    assert connect(broker, ADMIN, header=v1("192.0.2.1"))[1].startswith("ERROR")


def test_a_caller_without_the_secret_cannot_speak_for_a_client(site):
    master, _ = site.start_pair()
    request = raw.gateway.Open(
        watch=1, port="stomp", peer="192.0.2.1:1", certificate_name="admin"
    ).SerializeToString()
    with socket.create_connection((master.host, 7651), PATIENCE) as caller:
        caller.sendall(raw.preamble(b"G") + raw.prefix(raw.gateway.OPEN, len(request), 0) + request)
        assert b"has not proved the cluster secret" in caller.makefile("rb").read()


def test_brokers_without_a_secret_pass_clients_on_but_do_not_speak_for_them(site):
    master, slave = site.cluster.start_pair(*site.admin_flags).wait_for_pair()
    source = next(site.cluster.hosts)
    client, answer = connect(slave, ADMIN, source=source)
    assert answer.startswith("CONNECTED")
    assert not stomp_connections(site, master)[0]["peer"].startswith(source)
    client.close()


def test_salvaged_sends_have_the_rights_that_their_users_have_now(site):
    (master, slave), epoch = site.start_pair(), site.cluster.epoch()
    names = ("kept", "demoted", "removed", "rekeyed")
    clients = [connect(master, site.add_user(master, name, write="queue:q"))[0] for name in names]
    master.freeze()
    for client, name in zip(clients, names, strict=True):
        send(client, "q", name)
    site.cluster.wait_for_master(epoch)
    site.api(slave, "PATCH", "users", name="demoted", body={"write": "queue:other"})
    site.api(slave, "DELETE", "users", name="removed")
    site.api(slave, "PATCH", "users", name="rekeyed", body={"password": login_of("another")[1]})
    master.thaw()
    wait_until(lambda: slave.process.log.count("refusing a salvaged send") == 3, "three refusals")
    assert site.cluster.receive(1) == [b"kept"]
    site.cluster.expect_exactly([])


@pytest.mark.parametrize("entry", [0, 1], ids=["direct", "through the slave"])
def test_sends_over_tls_are_salvaged_before_and_after_the_masters_farewell(site, authority, entry):
    brokers, epoch = site.use_tls(authority).start_pair(), site.cluster.epoch()
    client, _ = connect(brokers[entry], ADMIN, tls=site.context)
    brokers[0].freeze()
    send(client, "q", "while it is frozen")
    site.cluster.wait_for_master(epoch)
    brokers[0].thaw()
    assert site.cluster.receive(1) == [b"while it is frozen"]
    client, _ = connect(brokers[1], ADMIN, tls=site.context)
    site.cluster.wait_for_pair()
    site.cluster.run("switchover").succeed()
    send(client, "q", "after the hand-over")
    assert site.cluster.receive(1) == [b"after the hand-over"]


@pytest.mark.parametrize("entry", [0, 1], ids=["direct", "through the slave"])
def test_no_closing_alert_follows_the_farewell(site, authority, entry):
    """pika closes without reading it, and its kernel then discards the sends that it has yet to transmit."""
    brokers = site.use_tls(authority).start_pair()
    site.context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    client, _ = connect(brokers[entry], ADMIN, tls=site.context)
    site.cluster.run("switchover").succeed()
    client.suppress_ragged_eofs = False
    with pytest.raises(ssl.SSLError, match="EOF"):
        while client.recv(4096):
            pass
