"""A cluster whose machines are network namespaces on one switch."""

import contextlib

import harness
from network import Switch

FLOATING_ADDRESS = "10.77.200.1"


class Segment(harness.Cluster):
    """`observer` is the machine of the probe and of the tandemq command."""

    def __init__(self, folder):
        self.switch = Switch()
        self.observer = self.add_machine()
        super().__init__(folder, client_prefix=self.observer.prefix)

    def add_machine(self):
        return self.switch.add_host()

    def close(self):
        with contextlib.closing(self.switch):
            super().close()
