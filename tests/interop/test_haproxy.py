"""deploy/haproxy.cfg in front of a pair."""

import contextlib
import shutil
import socket
import urllib.request

import pika
import pytest
from harness import PATIENCE, SOURCE, wait_until
from rabbit import Rabbit
from stomper import Stomper

HAPROXY = shutil.which("haproxy") or "/usr/sbin/haproxy"


def start_proxy(pair, **settings):
    host = next(pair.hosts)
    env = {"PROXY_HOST": host, "BROKER_A": pair.brokers["a"].host, "BROKER_B": pair.brokers["b"].host}
    config = SOURCE / "deploy" / "haproxy.cfg"
    proxy = pair.launch([HAPROXY, "-db", "-f", config], "haproxy", env=env | settings)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex((host, 10911)) == 0

    wait_until(listens, lambda: f"the proxy to listen:\n{proxy.log}")
    return host, proxy


def test_clients_get_in_through_either_broker(pair):
    """The brokers take turns, so each protocol meets both."""
    host, _ = start_proxy(pair)
    for letter in "ab":
        with Rabbit(host) as rabbit:
            rabbit.publish(rabbit.queue("q", durable=True), letter, delivery_mode=2)
    for letter in "cd":
        with contextlib.closing(Stomper(host)) as stomper:
            stomper.send("/queue/q", letter)
    for letter in (b"e", b"f"):
        pair.send([letter], target=["--broker", host])
    assert b"".join(pair.browse()) == b"abcdef"


def test_with_the_proxy_protocol_brokers_see_the_clients_own_address(cluster):
    # The proxy's connections come from 127.0.0.1, and the brokers' and the command's may too.
    cluster.start_nameservers()
    for name in "ab":
        cluster.add_broker(name, "--proxy-protocol-from", "127.0.0.1").start()
    for broker in cluster.brokers.values():
        broker.process.wait_for_log("in-sync|follows, from")
    host, proxy = start_proxy(cluster, SEND_PROXY="yes")
    client = next(cluster.hosts)
    with contextlib.ExitStack() as stack:
        for _ in range(2):
            stomper = stack.enter_context(socket.create_connection((host, 61613), PATIENCE, (client, 0)))
            stomper.sendall(b"CONNECT\naccept-version:1.2\nhost:/\n\n\0")
            assert stomper.recv(9, socket.MSG_WAITALL) == b"CONNECTED"
        request = urllib.request.Request(f"http://{host}:8161/api/v1/connections")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            assert answer.read().count(f'"{client}:'.encode()) == 2
    assert " is DOWN" not in proxy.log


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_clients_are_cut_off_from_a_lost_master_and_reach_the_new_one(pair, fault):
    master, slave = pair.wait_for_pair()
    host, proxy = start_proxy(pair)
    stomper = Stomper(host)
    with Rabbit(host, heartbeat=0) as before:
        before.publish(before.queue("q", durable=True), "a", delivery_mode=2)
        stomper.send("/queue/q", "b")
        getattr(master, fault)()
        with pytest.raises(pika.exceptions.StreamLostError):
            before.wait(lambda: False, "the connection to end")
    wait_until(lambda: not stomper.connection.is_connected(), "the connection to end")
    proxy.wait_for_log(f"Server brokers/{master.name} is DOWN")
    with contextlib.closing(Stomper(host)) as stomper, Rabbit(host) as after:
        stomper.send("/queue/q", "c")
        assert after.drain("q").lower() == "abc"
    assert "closing the connection" not in master.process.log + slave.process.log
