"""deploy/haproxy.cfg in front of a pair."""

import contextlib
import shutil

import pika
import pytest
from harness import SOURCE, wait_until
from rabbit import Rabbit
from stomper import Stomper

HAPROXY = shutil.which("haproxy") or "/usr/sbin/haproxy"


def start_proxy(pair):
    host = next(pair.hosts)
    env = {"PROXY_HOST": host, "BROKER_A": pair.brokers["a"].host, "BROKER_B": pair.brokers["b"].host}
    return host, pair.launch([HAPROXY, "-db", "-f", SOURCE / "deploy" / "haproxy.cfg"], "haproxy", env=env)


def wait_for_route(proxy, master):
    """All servers begin as up, and each change is logged."""

    def is_up(service, name):
        changes = [line for line in proxy.log.splitlines() if f"Server {service}/{name} is " in line]
        return not changes or " is UP" in changes[-1]

    wait_until(
        lambda: all(is_up(s, name) == (name == master.name) for s in ("amqp", "stomp") for name in "ab"),
        lambda: f"the route to {master.name} in:\n{proxy.log}",
    )


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_clients_are_cut_off_from_a_lost_master_and_reach_the_new_one(pair, fault):
    master, slave = pair.wait_for_pair()
    host, proxy = start_proxy(pair)
    wait_for_route(proxy, master)
    stomper = Stomper(host)
    with Rabbit(host, heartbeat=0) as before:
        before.publish(before.queue("q", durable=True), "a", delivery_mode=2)
        stomper.send("/queue/q", "b")
        getattr(master, fault)()
        with pytest.raises(pika.exceptions.StreamLostError):
            before.wait(lambda: False, "the connection to end")
    wait_until(lambda: not stomper.connection.is_connected(), "the connection to end")
    wait_for_route(proxy, slave)
    with contextlib.closing(Stomper(host)) as stomper, Rabbit(host) as after:
        stomper.send("/queue/q", "c")
        assert after.drain("q").lower() == "abc"
    assert "closing the connection" not in master.process.log + slave.process.log
