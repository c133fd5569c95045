"""Three RabbitMQ nodes with quorum queues, behind HAProxy."""

import signal

import pika
from bench import install
from bench.gaps.systems import haproxy
from bench.gaps.systems.base import System
from bench.systems.base import wait_for_log
from bench.systems.rabbitmq import cluster_environment, node_environment

CONFIG = """
cluster_formation.peer_discovery_backend = classic_config
{members}
default_queue_type = quorum
queue_leader_locator = client-local
net_ticktime = 4
loopback_users = none
log.console = true
log.file = false
"""
# The kernel of a frozen node still accepts connections, so the check waits for connection.start.
CHECK = (
    "option tcp-check",
    "tcp-check connect port 5672",
    "tcp-check send-binary 414d515000000901",
    "tcp-check expect binary 000a000a",
    haproxy.QUICK_CHECKS,
)
STARTED = "Server startup complete"


class RabbitMq(System):
    title = "RabbitMQ"
    protocols = ("amqp", "stomp")
    queue_type = "quorum"
    setup = (
        "quorum queues on three nodes, of which the one that fails has the leaders and the clients; "
        "`net_ticktime` is 4 s in place of 60; HAProxy "
        "begins an AMQP handshake twice a second, and closes a node's connections after two failures; "
        "a node is drained before its restart"
    )

    def install(self):
        install.need_packages("haproxy")
        self._prefix = install.rabbitmq()
        self._scripts = self._prefix / "lib" / "rabbitmq" / "sbin"
        self.version = install.RABBITMQ_VERSION

    def start(self, segment, queues, streams):
        self.segment = segment
        self.machines = [segment.add_machine() for _ in range(3)]
        self._env = cluster_environment(self._prefix, segment.folder) | {"RABBITMQ_USE_LONGNAME": "true"}
        for machine in self.machines:
            self._prepare(machine)
        self._nodes = {machine: self._launch(machine) for machine in self.machines}
        for node in self._nodes.values():
            wait_for_log(node, STARTED)
        self._command(self.machines[0], "rabbitmqctl", "await_online_nodes", len(self.machines))
        self._declare(queues)
        self.address = haproxy.start(segment, self.machines, self.protocols, CHECK, has_backups=True)

    def master(self):
        return self.machines[0], self._nodes[self.machines[0]]

    def restart_in_turn(self):
        for machine in reversed(self.machines):
            self._command(machine, "rabbitmq-upgrade", "await_online_quorum_plus_one")
            self._command(machine, "rabbitmq-upgrade", "drain")
            self._nodes[machine].signal(signal.SIGTERM)
            self._nodes[machine].wait()
            self._nodes[machine] = self._launch(machine)
            wait_for_log(self._nodes[machine], STARTED)

    def _prepare(self, machine):
        folder = self.segment.folder / machine.host
        folder.mkdir()
        members = (
            f"cluster_formation.classic_config.nodes.{number} = {_name(member)}"
            for number, member in enumerate(self.machines, 1)
        )
        (folder / "rabbitmq.conf").write_text(CONFIG.format(members="\n".join(members)))
        (folder / "plugins").write_text("[rabbitmq_stomp].\n")
        # Erlang would otherwise start an epmd that outlives the node.
        epmd = self.segment.launch([*machine.prefix, self._prefix / "bin" / "epmd", "-d"], "epmd")
        wait_for_log(epmd, "epmd running")

    def _launch(self, machine):
        env = self._env | node_environment(_name(machine), self.segment.folder / machine.host)
        return self.segment.launch([*machine.prefix, self._scripts / "rabbitmq-server"], "rabbitmq", env=env)

    def _command(self, machine, program, *words):
        command = [*machine.prefix, self._scripts / program, "--node", _name(machine), *words]
        self.segment.launch(command, program, env=self._env).succeed()

    def _declare(self, queues):
        first = pika.ConnectionParameters(self.machines[0].host)
        with self.segment.observer.entered(), pika.BlockingConnection(first) as connection:
            channel = connection.channel()
            for queue in queues:
                channel.queue_declare(queue, durable=True, arguments={"x-queue-type": self.queue_type})


def _name(machine):
    return f"rabbit@{machine.host}"
