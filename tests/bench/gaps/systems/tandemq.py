"""Three machines, as tandemq-setup lays them out: a name server on each, and a broker on two."""

import re
import subprocess

import harness
from bench import install
from bench.gaps.segment import FLOATING_ADDRESS
from bench.gaps.systems import haproxy
from bench.gaps.systems.base import PORTS, System

# As the readiness probe of deploy/kubernetes/brokers.yaml.
READINESS = (
    "option httpchk GET /healthz/ready",
    "timeout check 2s",
    "default-server port 8161 inter 1s fall 3 rise 1",
)


class TandemQ(System):
    protocols = tuple(PORTS)
    has_targets = True

    def install(self):
        command = [harness.binary("tandemq"), "--version"]
        self.version = subprocess.check_output(command, text=True).split()[-1]

    def start(self, segment, queues, streams):
        self.segment = segment
        machines = [segment.add_machine() for _ in range(3)]
        self.machines = machines[:2]
        self.nameservers = [machine.host for machine in machines]
        for machine in machines:
            segment.add_nameserver("--insecure", host=machine.host, prefix=machine.prefix).start()
        segment.wait_for_nameservers()
        self.address = self.start_address()
        for name, machine in zip("ab", self.machines, strict=True):
            flags = ["--insecure", "--group-address", self.address, *self.broker_flags(machine)]
            segment.add_broker(name, *flags, host=machine.host, prefix=machine.prefix).start()
        segment.wait_for_pair()
        for stream in streams:  # with more partitions, one that flows would hide one that is stuck
            segment.run("create", f"stream:{stream}", "--partitions", 1).succeed()

    def start_address(self):
        raise NotImplementedError

    def broker_flags(self, machine):
        return []

    def master(self):
        master, _ = self.segment.wait_for_pair()
        return next(machine for machine in self.machines if machine.host == master.host), master.process

    def restart_in_turn(self):
        for nameserver in self.segment.nameservers:
            nameserver.stop()
            nameserver.start()
            self.segment.wait_for_nameservers()
        for broker in reversed(self.segment.wait_for_pair()):
            broker.stop()
            broker.start()
            self.segment.wait_for_broker(broker, role="slave")
            self.segment.wait_for_pair()


class WithFloatingAddress(TandemQ):
    title = "TandemQ"
    setup = "a pair and three name servers; keepalived moves the address, as `tandemq-setup --address` has it"

    def install(self):
        super().install()
        install.need_packages("keepalived", "openssl")

    def start_address(self):
        folder = self.segment.folder / "setup"
        create = ["create", folder, *self.nameservers, "--address", FLOATING_ADDRESS]
        self.segment.launch([harness.binary("tandemq-setup"), *create], "setup").succeed()
        for machine in self.machines:
            self._start_keepalived(machine, folder / "hosts" / machine.host / "keepalived.conf")
        return FLOATING_ADDRESS

    def broker_flags(self, machine):
        return ["--keepalived-file", self._file(machine, "rank")]

    def _file(self, machine, kind):
        return self.segment.folder / f"keepalived-{machine.host}.{kind}"

    def _start_keepalived(self, machine, template):
        """The machines share their files, so each gets other paths."""
        text = re.sub(r"%\w*INTERFACE%", self.segment.switch.INTERFACE, template.read_text())
        text = re.sub(r"(?m)^(\s*file) .*", rf"\1 {self._file(machine, 'rank')}", text)
        self._file(machine, "conf").write_text(text)
        command = ["keepalived", "--dont-fork", "--vrrp", "--log-console", "--no-syslog"]
        for flag, kind in (("--use-file", "conf"), ("--pid", "pid"), ("--vrrp_pid", "vrrp-pid")):
            command += [flag, self._file(machine, kind)]
        self.segment.launch([*machine.prefix, *command], "keepalived")


class BehindBalancer(TandemQ):
    title = "TandemQ, balancer"
    setup = (
        "the same behind HAProxy, which stands for a Kubernetes Service: it takes turns between the brokers "
        "that are ready, knows no roles, and closes no connection"
    )

    def install(self):
        super().install()
        install.need_packages("haproxy")

    def start_address(self):
        return haproxy.start(self.segment, self.machines, self.protocols, READINESS)
