"""Machines in network namespaces on one bridge, so that an address can move. Nothing leads outside."""

import contextlib

import harness
import system

SUBNET = "10.78.0"
INTERFACE = "eth0"
FLOATING_ADDRESS = f"{SUBNET}.100"


class Machine(system.NetworkNamespace):
    def __init__(self, switch, number):
        super().__init__()
        self.host = f"{SUBNET}.{number}"
        self._switch, self._port = switch, f"port{number}"
        switch.configure(f"link add {self._port} up type veth peer name {INTERFACE} netns {self.path}")
        self.reconnect()
        self.configure(
            "link set lo up", f"address add {self.host}/24 dev {INTERFACE}", f"link set {INTERFACE} up"
        )

    def cut_off(self):
        """Silently: its interface stays up."""
        self._switch.configure(f"link set {self._port} nomaster")

    def reconnect(self):
        self._switch.configure(f"link set {self._port} master bridge0")


class Segment(harness.Cluster):
    """`observer` is the machine of the probe and of the tandemq command."""

    def __init__(self, folder):
        self._switch = system.NetworkNamespace()
        self._machines = []
        self._switch.configure("link add bridge0 up type bridge")
        self.observer = self.add_machine()
        super().__init__(folder, client_prefix=self.observer.prefix)

    def add_machine(self):
        self._machines.append(Machine(self._switch, len(self._machines) + 1))
        return self._machines[-1]

    def close(self):
        with contextlib.ExitStack() as stack:
            for namespace in (self._switch, *self._machines):
                stack.callback(namespace.close)
            super().close()
