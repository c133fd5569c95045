"""docs/deployment.md, followed on three machines and a workstation, and stock clients failing over there."""

import contextlib
import json
import re
import ssl
from pathlib import Path

import harness
import pages
import pika
import pytest
import stomp
from harness import wait_until
from jms import jvm
from machines import Machine
from network import Network, Switch
from rooted import skip_if_obstructed

OUTER = "10.77.200.1"
FLOATING = "10.77.9.2"
PORTS = {
    "nameserver": 9876,
    "native": 7650,
    "replication": 7651,
    "openwire": 61616,
    "rocketmq": 10911,
    "http": 8161,
}
RIDER = jvm.Program("rider", (Path(__file__).with_name("Rider.java"),), jvm.CLIENT_JARS)


def localised(text):
    return re.sub(r"10\.0\.0\.(\d)", r"10.77.\1.2", text).replace("192.0.2.1", OUTER)


class Site:
    """The machines, and where clients reach their ports."""

    def __init__(self, cluster, network):
        self.cluster = cluster
        self.network = network
        *self.servers, self.workstation = (Machine(cluster, network) for _ in range(4))
        self.outer = {}
        blocks = re.findall(r"```sh\n# (on .*?)\n(.*?)```", localised(pages.PAGE.read_text()), re.DOTALL)
        self.blocks = [block for block in blocks if ", for " not in block[0]]

    def address(self, machine, port):
        return (OUTER, self.outer[machine.host, port]) if self.outer else (machine.host, port)

    def map_ports(self):
        """Puts the page's block for mapped ports in place of its first setup, and closes other ways."""
        setup = localised(pages.block("on your workstation, for mapped ports"))
        for host, ports in re.findall(r"--port (\S+)=(\S+)", setup):
            self.outer |= {(host, PORTS[name]): int(port) for name, port in re.findall(r"(\w+):(\d+)", ports)}
        for number, machine in enumerate(self.servers):
            self.outer |= {(machine.host, 5672): 5000 + number, (machine.host, 61613): 6000 + number}
        self.network.map_ports(OUTER, self.outer)
        inner = ",".join(machine.host for machine in self.servers)
        self.blocks = [
            (
                where,
                re.sub(
                    "tandemq-setup create .*\n",
                    lambda _: setup.replace("create mapped", "create cluster"),
                    commands,
                ).replace(inner, self.nameservers()),
            )
            for where, commands in self.blocks
        ]

    def use_one_address(self):
        """Puts the page's block for one address in place of its first setup, and adds keepalived's."""
        setup = localised(pages.block("on your workstation, for one address"))
        self.blocks = [
            (where, re.sub("tandemq-setup create .*\n", setup, text)) for where, text in self.blocks
        ]
        where = "on each of 10.0.0.1 10.0.0.2, for one address"
        self.blocks.append((localised(where), pages.block(where)))

    def wait_for_address_on(self, machine):
        wait_until(
            lambda: [server for server in self.servers if server.has_address(FLOATING)] == [machine],
            f"{machine.host} alone to have the address",
        )

    def nameservers(self, scheme=""):
        return ",".join("{}{}:{}".format(scheme, *self.address(machine, 9876)) for machine in self.servers)

    def follow_page(self):
        """Returns what the last block has printed."""
        for where, commands in self.blocks:
            chosen = [machine for machine in self.servers if machine.host in where]
            outputs = [
                machine.run(commands) for machine in chosen + [self.workstation] * ("workstation" in where)
            ]
        return outputs[-1]

    def tandemq(self, *words):
        flags = ["--nameservers", self.nameservers(), "--tls-ca", "cluster/ca/ca.crt"]
        login = ["--user", "admin", "--password-file", "cluster/admin-password"]
        return self.cluster.launch(
            [*self.workstation.prefix, "/usr/bin/tandemq", *words, *flags, *login], words[0]
        )

    def wait_for_master(self, after_epoch):
        """Returns its machine and its epoch, once it has a slave in sync."""

        def find():
            groups = json.loads(self.tandemq("status", "--json").succeed().output)["groups"]
            return next(
                (g for g in groups if g["epoch"] > after_epoch and g["slave"] and g["slave"]["in_sync"]), None
            )

        group = wait_until(find, "a pair in sync")
        place = (group["master"]["host"], group["master"]["port"])
        return next(machine for machine in self.servers[:2] if self.address(machine, 7650) == place), group[
            "epoch"
        ]


@contextlib.contextmanager
def site_on(kind_of_network, folder):
    skip_if_obstructed()
    with contextlib.closing(kind_of_network()) as network, harness.Cluster(folder) as cluster:
        yield Site(cluster, network)


@pytest.fixture
def site(tmp_path):
    with site_on(Network, tmp_path) as site:
        yield site


@pytest.fixture
def switched_site(tmp_path):
    with site_on(Switch, tmp_path) as site:
        yield site


def start_jms(site, servers, authority, password):
    store = site.cluster.folder / "trust.p12"
    pages.run(
        "keytool", "-importcert", "-noprompt", "-file", authority, "-keystore", store, "-storepass", "unused"
    )
    trust = {"javax.net.ssl.trustStore": store, "javax.net.ssl.trustStorePassword": "unused"}
    command = RIDER.command("Rider", f"failover:({servers})", "shop", "orders.jms", **trust)
    rider = site.cluster.launch([*site.workstation.network.prefix, *command], "rider")
    rider.write(f"{password}\n".encode())
    return rider


def connect_amqp(brokers, authority, password):
    context = ssl.create_default_context(cafile=authority)
    credentials = pika.PlainCredentials("shop", password)
    choices = [
        pika.ConnectionParameters(
            host, port, credentials=credentials, ssl_options=pika.SSLOptions(context, host)
        )
        for host, port in brokers
    ]
    return pika.BlockingConnection(choices)


def send_amqp(brokers, authority, password, body):
    with connect_amqp(brokers, authority, password) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish("", "orders.amqp", body, pika.BasicProperties(delivery_mode=2), mandatory=True)


def send_stomp(brokers, authority, password, body):
    connection = stomp.Connection12(brokers)
    connection.set_ssl(brokers, ca_certs=authority)
    waiter = stomp.WaitingListener("sent")
    connection.set_listener("waiter", waiter)
    connection.connect("shop", password, wait=True)
    connection.send("/queue/orders.stomp", body, persistent="true", receipt="sent")
    wait_until(lambda: waiter.received, "the receipt")
    connection.disconnect()


@pytest.mark.parametrize("ports", ["direct", "mapped"])
def test_the_page_leads_to_a_secured_cluster_where_stock_clients_fail_over(site, ports):
    if ports == "mapped":
        site.map_ports()
    assert site.follow_page().endswith("hello\n")
    authority = str(site.workstation.home / "cluster" / "ca" / "ca.crt")
    password = (site.workstation.home / "shop.password").read_text().strip()
    site.tandemq("create", "queue:orders.amqp").succeed()
    rider = start_jms(site, site.nameservers("ssl://"), authority, password)
    native = site.tandemq("send", "queue:orders.native")
    master, epoch = site.wait_for_master(0)
    for count, body in enumerate((b"first", b"second", b"third"), 1):
        if count > 1:
            master.services["tandemq-broker"].kill()
            master.start("tandemq-broker")
            master, epoch = site.wait_for_master(epoch)
        for client in (rider, native):
            client.write(body + b"\n")
        rider.wait_for_lines(count)
        with site.workstation.network.entered():
            for send, port in ((send_amqp, 5672), (send_stomp, 61613)):
                send([site.address(machine, port) for machine in site.servers[:2]], authority, password, body)
    rider.succeed()
    native.succeed()
    for protocol in ("jms", "native", "amqp", "stomp"):
        assert site.tandemq("browse", f"queue:orders.{protocol}").succeed().lines == [
            b"first",
            b"second",
            b"third",
        ]
    unknown = "tandemq send queue:q --nameservers {} --tls-ca cluster/ca/ca.crt </dev/null 2>&1 || true"
    assert "password are needed" in site.workstation.run(unknown.format(site.nameservers()))


def has_ended(connection):
    try:
        connection.process_data_events()
    except pika.exceptions.AMQPConnectionError:
        return True
    return False


def test_one_address_follows_the_master_through_a_kill_a_freeze_and_a_cut(switched_site):
    site = switched_site
    site.use_one_address()
    site.follow_page()
    authority = str(site.workstation.home / "cluster" / "ca" / "ca.crt")
    password = (site.workstation.home / "shop.password").read_text().strip()
    site.tandemq("create", "queue:orders.amqp").succeed()
    rider = start_jms(site, f"ssl://{FLOATING}:61616", authority, password)
    sent = []

    def send_through_the_address(body):
        sent.append(body)
        with site.workstation.network.entered():
            send_amqp([(FLOATING, 5672)], authority, password, body)
            send_stomp([(FLOATING, 61613)], authority, password, body)
        rider.write(body + b"\n")
        rider.wait_for_lines(len(sent))

    faults = {
        b"kill": (lambda m: m.services["tandemq-broker"].kill(), lambda m: m.start("tandemq-broker")),
        b"freeze": (
            lambda m: m.services["tandemq-broker"].freeze(),
            lambda m: m.services["tandemq-broker"].thaw(),
        ),
        b"cut": (lambda m: site.network.cut_off(m.network), lambda m: site.network.connect(m.network)),
    }
    master, epoch = site.wait_for_master(0)
    site.wait_for_address_on(master)
    for name, (break_down, mend) in faults.items():
        send_through_the_address(b"before the " + name)
        (slave,) = set(site.servers[:2]) - {master}
        with site.workstation.network.entered():
            idle = connect_amqp([(FLOATING, 5672)], authority, password)
        break_down(master)
        wait_until(lambda slave=slave: slave.run("cat /run/tandemq/keepalived") == "20\n", "the takeover")
        wait_until(lambda slave=slave: slave.has_address(FLOATING), "the address to move")
        wait_until(lambda idle=idle: has_ended(idle), "the idle connection to end before its heartbeat", 20)
        send_through_the_address(b"after the " + name)
        mend(master)
        master, epoch = site.wait_for_master(epoch)
        assert master is slave
        site.wait_for_address_on(master)
    rider.succeed()
    for protocol in ("jms", "amqp", "stomp"):
        assert site.tandemq("browse", f"queue:orders.{protocol}").succeed().lines == sent
