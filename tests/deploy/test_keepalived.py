"""The keepalived.conf of tandemq-setup under keepalived. The test writes the ranks in place of brokers."""

import contextlib
import grp
import os
import signal

import pages
import pytest
from harness import Cluster, binary, wait_until
from network import Switch
from rooted import skip_if_obstructed

FAULT = -254


class Keeper:
    """A broker's machine, on which only keepalived runs."""

    def __init__(self, cluster, network, address):
        self.cluster, self.network, self.address = cluster, network, address
        self.folder = cluster.folder / network.host.replace(":", "-")
        self.rank_file = self.folder / "run" / "tandemq" / "keepalived"
        self.rank_file.parent.mkdir(parents=True)
        self.process = None

    def run(self, *command):
        return pages.run(*self.network.prefix, *command)

    def installation(self, *flags):
        share = self.cluster.folder / "c" / "hosts" / self.network.host
        group = grp.getgrgid(os.getegid()).gr_name
        return [binary("tandemq-setup"), "install", share, "--to", self.folder, "--readers", group, *flags]

    def start(self):
        script = 'mount --bind "$1/run" /run; exec keepalived -nlG --vrrp --use-file "$1/keepalived.conf"'
        command = [*self.network.prefix, "unshare", "--mount", "sh", "-ec", script, "sh", self.folder]
        self.process = self.cluster.launch(command, "keepalived")
        self.process.wait_for_log("Startup complete")

    def rank(self, number):
        draft = self.rank_file.with_suffix(".new")
        draft.write_text(f"{number}\n")
        draft.rename(self.rank_file)

    def has_address(self):
        return bool(self.run("ip", "-oneline", "address", "show", "to", self.address))


@pytest.fixture
def keepers(tmp_path, request):
    skip_if_obstructed()
    address = getattr(request, "param", "10.77.9.2")
    with contextlib.closing(Switch()) as segment, Cluster(tmp_path) as cluster:
        hosts = [segment.add_host() for _ in range(3)]
        for number, host in enumerate(hosts * (":" in address), 1):
            host.host = f"fd00::{number}"
            pages.run(*host.prefix, "ip", "address", "add", f"{host.host}/64", "dev", "eth0", "nodad")
        names = ",".join(host.host for host in hosts)
        servers = ["--brokers", names, "--nameservers", names]
        pages.run(binary("tandemq-setup"), "create", tmp_path / "c", *servers, "--address", address)
        yield [Keeper(cluster, host, address) for host in hosts]


@pytest.mark.parametrize("keepers", ["10.77.9.2", "fd00::9"], indirect=True)
def test_the_highest_rank_has_the_address(keepers):
    def wait_for(*holders):
        wait_until(lambda: tuple(filter(Keeper.has_address, keepers)) == holders, "the address to move")

    first, second, spare = keepers
    for keeper in keepers:
        keeper.run(*keeper.installation())
        keeper.start()
        keeper.process.wait_for_log("entering FAULT state")
    first.rank(10)
    wait_for(first)
    second.rank(20)
    wait_for(second)

    first.rank(FAULT)
    second.process.signal(signal.SIGTERM)
    second.process.succeed()
    wait_for()
    second.start()
    wait_for(second)
    assert second.rank_file.read_text() == "20\n"

    second.rank(0)
    second.process.wait_for_log("priority from 120 to 100")
    assert second.has_address()
    spare.rank(20)
    wait_for(spare)


def test_install_finds_the_interfaces_and_keeps_an_edited_file(keepers):
    keeper, other, _ = keepers
    config = keeper.folder / "keepalived.conf"

    def complaint(host, *flags):
        return keeper.cluster.launch([*host.prefix, *keeper.installation(*flags)], "install").complaint()

    assert "run this on that machine" in complaint(other.network)
    assert "not an interface" in complaint(keeper.network, "--interface", "eth1")
    keeper.run("ip", "address", "flush", "dev", "eth0")
    keeper.run("ip", "address", "add", "10.77.1.2/24", "dev", "eth0")
    assert "name one with --interface" in complaint(keeper.network)
    assert not (keeper.folder / "host.key").exists()

    keeper.run("ip", "link", "add", "front", "up", "type", "bridge")
    keeper.run("ip", "address", "add", "10.77.9.1/24", "dev", "front")
    assert "tandemq-keepalived" in keeper.run(*keeper.installation())
    before = config.read_text()
    assert ("interface eth0\n" in before, "10.77.9.2 dev front\n" in before) == (True, True)
    keeper.run("keepalived", "--config-test", "--use-file", config)

    assert "keepalived.conf.new" in keeper.run(*keeper.installation("--interface", "eth0"))
    assert config.read_text() == before
    assert "10.77.9.2 dev eth0\n" in config.with_suffix(".conf.new").read_text()
