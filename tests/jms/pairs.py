"""What the Java tests run against: a pair of TandemQ brokers, or of Debian's ActiveMQ as the reference.

The public methods of both are what Rig.java asks for.
"""

import os
from pathlib import Path

from harness import NAMESERVER_PORT, binary, wait_until
from jms.jvm import BROKER_JARS, OPENWIRE_PORT, Program, failover_url

HERE = Path(__file__).parent

# Backlogs leave memory early.
BROKER_FLAGS = ("--memory-limit", "16MiB", "--register-interval", "1s", "--config", HERE / "policies.conf")

REFERENCE = Program("reference", (HERE / "reference",), BROKER_JARS)


class TandemQ:
    def __init__(self, cluster):
        self._cluster = cluster.start_pair(*BROKER_FLAGS)
        self._master, self._slave = cluster.wait_for_pair()
        self._epoch = cluster.epoch()
        self.properties = {
            "broker": "tandemq",
            "command": binary("tandemq"),
            "nameservers": cluster.target[1],
            "discovery": failover_url(cluster.nameservers, NAMESERVER_PORT),
            "full": os.environ.get("TANDEMQ_FULL"),
            "sanitized": b"libasan" in Path(binary("tandemq-broker")).read_bytes(),
        }

    def master(self):
        return f"tcp://{self._master.host}:{OPENWIRE_PORT}"

    def slave(self):
        return f"tcp://{self._slave.host}:{OPENWIRE_PORT}"

    def peak_memory(self):
        return self._master.process.peak_memory()

    def kill_master(self):
        """Returns once the slave serves."""
        self.restore()
        self._master.kill()
        self._take_over()

    def restart_master(self):
        epoch = self._cluster.epoch()
        self._master.kill()
        self._master.start()
        self._cluster.wait_for_master(epoch)

    def kill_both(self):
        """Nothing serves until restore()."""
        self.restore()
        self._slave.freeze()
        self._master.kill()
        self._slave.kill()

    def restore(self):
        """Starts what is dead, and returns once the pair is in sync."""
        dead = [broker for broker in (self._master, self._slave) if broker.process.killed]
        for broker in dead:
            broker.start()
        self._master, self._slave = self._cluster.wait_for_pair(self._epoch if len(dead) == 2 else -1)
        self._epoch = self._cluster.epoch()

    def _take_over(self):
        assert self._cluster.wait_for_master(self._epoch) is self._slave
        self._master, self._slave = self._slave, self._master


class ActiveMQ:
    """Two brokers that share a data folder. The one that has its lock serves."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._hosts = [next(cluster.hosts), next(cluster.hosts)]  # the master's comes first
        self._processes = {}
        self.properties = {"broker": "activemq"}
        self.restore()

    def master(self):
        return f"tcp://{self._hosts[0]}:{OPENWIRE_PORT}"

    def slave(self):
        return f"tcp://{self._hosts[1]}:{OPENWIRE_PORT}"

    def kill_master(self):
        self.restore()
        self._processes.pop(self._hosts[0]).kill()
        self._hosts.reverse()
        self._wait_for_master()

    def kill_both(self):
        for host in reversed(self._hosts):
            if host in self._processes:
                self._processes.pop(host).kill()

    def restore(self):
        for host in self._hosts:
            if host not in self._processes:
                url = f"tcp://{host}:{OPENWIRE_PORT}"
                command = REFERENCE.command("ReferenceBroker", url, self._cluster.folder / "activemq")
                self._processes[host] = self._cluster.launch(command, "activemq")
            self._wait_for_master()

    def _wait_for_master(self):
        process = self._processes[self._hosts[0]]
        wait_until(lambda: process.lines or not process.running, "ActiveMQ to start")
        assert process.lines == [b"serving"], process.log
