"""Names with several addresses, some of them silent, in a network namespace with its own hosts file."""

import os
import socket
from pathlib import Path

import pytest
import system
from harness import CLIENT_PORT, numbered, wait_until
from rooted import skip_if_obstructed

pytestmark = pytest.mark.root

# Packets for 10.1.0.0/24 and fd01::/64 leave by a link on which nobody answers, and no error comes back.
NETWORK = """
link set lo up
address add 10.0.0.1/24 dev lo
address add fd00::1/128 dev lo
link add void type veth peer name beyond
link set void arp off up
link set beyond up
address add 10.1.0.254/24 dev void
address add fd01::fe/64 dev void nodad
"""
SILENT_V4 = ["10.1.0.1", "10.1.0.2"]
SILENT_V6 = [f"fd01::{number}" for number in range(1, 21)]


class Site:
    def __init__(self, cluster, namespace):
        self.cluster = cluster
        self.namespace = namespace
        self.hosts_file = cluster.folder / "hosts"
        self.hosts_file.touch()
        # Without rules of its own, the resolver would put some families and networks before others.
        order = cluster.folder / "gai.conf"
        order.write_text("precedence ::ffff:0:0/96 10\nprecedence fd01::/64 50\nprecedence ::/0 40\n")
        script = 'mount --bind "$1" /etc/hosts; mount --bind "$2" /etc/gai.conf; shift 2; exec "$@"'
        private = ["unshare", "--mount", "sh", "-ec", script, "sh", self.hosts_file, order]
        self.prefix = cluster.client_prefix = [*namespace.prefix, *private]

    def name(self, name, *addresses):
        with self.hosts_file.open("a") as file:
            file.writelines(f"{address} {name}\n" for address in addresses)

    def start_lone(self, host):
        self.cluster.add_broker("lone", "--insecure", host=host, prefix=self.prefix).start()
        self.cluster.wait_for_master()

    def attempts(self):
        """How many connections are being opened."""
        with self.namespace.entered():
            tables = [Path(f"/proc/thread-self/net/{name}").read_text() for name in ("tcp", "tcp6")]
        return sum(line.split()[3] == "02" for table in tables for line in table.splitlines())


@pytest.fixture
def site(cluster):
    skip_if_obstructed()
    namespace = system.NetworkNamespace()
    namespace.configure(NETWORK)
    yield Site(cluster, namespace)
    namespace.close()


def test_the_silent_addresses_are_silent_and_come_first(site):
    for address in (SILENT_V4[0], SILENT_V6[0]):
        with site.namespace.entered(), pytest.raises(TimeoutError):
            socket.create_connection((address, CLIENT_PORT), 0.2)
    site.name("mq", "10.0.0.1", SILENT_V6[0])
    found = site.cluster.launch([*site.prefix, "getent", "ahosts", "mq"], "getent").succeed()
    assert found.output.split()[0].decode() == SILENT_V6[0]


@pytest.mark.parametrize(
    ("others", "working"),
    [
        (SILENT_V6[:1], "10.0.0.1"),
        (SILENT_V6, "10.0.0.1"),
        ([*SILENT_V6[:2], *SILENT_V4], "fd00::1"),
        ([SILENT_V6[0], "fd00::1", "fd02::1", "10.0.0.2"], "10.0.0.1"),
    ],
    ids=["one silent", "more silent ones than are tried", "both families silent", "refused and unreachable"],
)
def test_a_client_finds_the_address_that_works(site, others, working):
    site.start_lone(working)
    site.name("mq", *others, working)
    target = ["--broker", "mq"]
    site.cluster.run("status", target=target).succeed()
    site.cluster.send(numbered(3), target=target)
    assert site.cluster.receive(3, target=target) == numbered(3)


def test_the_attempts_that_lose_are_closed(site):
    site.start_lone("10.0.0.1")
    site.name("mq", *SILENT_V6, "10.0.0.1")
    site.cluster.send([b"one"])
    receiver = site.cluster.spawn("receive", "queue:q", target=["--broker", "mq"])
    receiver.wait_for_lines(1)
    assert site.attempts() == 0
    kinds = {os.readlink(entry) for entry in Path(f"/proc/{receiver.popen.pid}/fd").iterdir()}
    assert not kinds & {"anon_inode:[timerfd]", "anon_inode:[eventpoll]"}


def test_a_name_whose_addresses_all_refuse_says_so(site):
    site.name("mq", "fd00::1", "10.0.0.1", "10.0.0.2")
    assert "refused" in site.cluster.run("status", target=["--broker", "mq"]).complaint()


def test_a_server_closes_the_attempts_of_a_dial_that_it_gives_up(site):
    addresses = [*SILENT_V6[:2], *SILENT_V4]
    site.name("ns", *addresses)
    flags = ["--insecure", "--nameservers", "ns"]
    broker = site.cluster.add_broker("a", *flags, host="10.0.0.1", prefix=site.prefix).start()
    for _ in range(2):
        wait_until(lambda: site.attempts() == len(addresses), "an attempt for each address")
        wait_until(lambda: site.attempts() < len(addresses), "the broker to give up")
    broker.stop()


def test_a_pair_forms_and_fails_over_although_each_name_begins_with_a_silent_address(site):
    cluster = site.cluster
    for number, name in enumerate(("ns", "a", "b"), 1):
        site.name(name, SILENT_V6[number], f"10.0.0.{number}")
    cluster.add_nameserver("--insecure", host="10.0.0.1", prefix=site.prefix).start().host = "ns"
    for number, name in enumerate("ab", 2):
        flags = ["--insecure", "--advertise", name]
        cluster.add_broker(name, *flags, host=f"10.0.0.{number}", prefix=site.prefix).start()
    cluster.wait_for_pair()
    cluster.send(numbered(10))
    cluster.fail_over()
    cluster.expect_exactly(numbered(10))
