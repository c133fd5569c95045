"""Hosts in network namespaces, joined by a router that can drop their packets. Nothing leads outside."""

import itertools
from pathlib import Path

import system

SUBNETS = "10.77"
RULES = """
table ip faults {
    set cuts { type ipv4_addr . ipv4_addr; }
    chain forward {
        type filter hook forward priority 0;
        ip saddr . ip daddr @cuts drop
    }
}
"""
MAPPING = """
table ip mapping {
    chain inward {
        type nat hook prerouting priority -100;
        RULES
    }
    chain outward { type nat hook postrouting priority 100; masquerade; }
    chain forward { type filter hook forward priority 0; policy drop; ct status dnat accept; }
}
"""


class Host(system.NetworkNamespace):
    def __init__(self, router, number):
        super().__init__()
        self.host = f"{SUBNETS}.{number}.2"
        gateway, link = f"{SUBNETS}.{number}.1", f"host{number}"
        router.configure(
            f"link add {link} type veth peer name eth0 netns {self.path}",
            f"address add {gateway}/24 dev {link}",
            f"link set {link} up",
        )
        self.configure(
            "link set lo up",
            f"address add {self.host}/24 dev eth0",
            "link set eth0 up",
            f"route add {SUBNETS}.0.0/16 via {gateway}",
        )


class Network:
    """An `end` of a link is anything with a `host` address: one of these hosts, or a server on it."""

    def __init__(self):
        self._router = system.NetworkNamespace()
        self._hosts = []
        with self._router.entered():
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        self._filter(RULES)

    def close(self):
        for namespace in (*self._hosts, self._router):
            namespace.close()

    def add_host(self):
        self._hosts.append(Host(self._router, len(self._hosts) + 1))
        return self._hosts[-1]

    def map_ports(self, outer_host, ports):
        """From now on hosts reach each other only there. `ports` has the outer port of each (host, port)."""
        rules = "\n".join(
            f"ip daddr {outer_host} tcp dport {outer} dnat to {host}:{port}"
            for (host, port), outer in ports.items()
        )
        self._filter(MAPPING.replace("RULES", rules))

    def move_address(self, address, end):
        """As keepalived would, but the host that had it is not told."""
        [host] = [each for each in self._hosts if each.host == end.host]
        host.configure(f"address replace {address}/32 dev eth0")
        self._router.configure(f"route replace {address}/32 via {host.host}")

    def cut_one_way(self, sources, targets):
        """Silently drops what any of `sources` sends to any of `targets`."""
        self._drop(itertools.product(sources, targets))

    def cut(self, ends, other_ends):
        self._drop([*itertools.product(ends, other_ends), *itertools.product(other_ends, ends)])

    def isolate(self, end):
        self.cut([end], [other for other in self._hosts if other.host != end.host])

    def heal(self):
        self._filter("flush set ip faults cuts")

    def _drop(self, pairs):
        elements = ", ".join(f"{source.host} . {target.host}" for source, target in pairs)
        self._filter(f"add element ip faults cuts {{ {elements} }}")

    def _filter(self, script):
        with self._router.entered():
            system.run("nft", "--file", "-", script=script + "\n")


class Switch:
    """Hosts on one Ethernet segment, so that an address can move. They have the addresses that a Network
    would give them. Nothing leads outside."""

    INTERFACE = "eth0"

    def __init__(self):
        self._bridge = system.NetworkNamespace()
        self._ports = {}
        self._bridge.configure("link add switch up type bridge")

    def close(self):
        for namespace in (*self._ports, self._bridge):
            namespace.close()

    def add_host(self):
        host, number, name = system.NetworkNamespace(), len(self._ports) + 1, self.INTERFACE
        host.host = f"10.77.{number}.2"
        self._ports[host] = port = f"port{number}"
        self._bridge.configure(f"link add {port} up type veth peer name {name} netns {host.path}")
        host.configure("link set lo up", f"address add {host.host}/16 dev {name}", f"link set {name} up")
        self.connect(host)
        return host

    def connect(self, host):
        self._bridge.configure(f"link set {self._ports[host]} master switch")

    def cut_off(self, host):
        """Silently: its link stays up."""
        self._bridge.configure(f"link set {self._ports[host]} nomaster")
