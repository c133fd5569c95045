"""RabbitMQ: three nodes with quorum queues, or one with classic queues."""

import contextlib
import json
import os
import re
import secrets
import socket

from bench import install
from bench.systems.base import System, everything_from, wait_for_log

CONFIG = """
listeners.tcp.1 = {host}:5672
distribution.listener.interface = 127.0.0.1
distribution.listener.port_range.min = {port}
distribution.listener.port_range.max = {port}
cluster_formation.peer_discovery_backend = classic_config
{members}
queue_leader_locator = client-local
collect_statistics_interval = 60000
log.console = true
log.file = false
"""
# Even when unused, its syslog library would open a UDP socket on every address.
SYSLOG_ON_LOOPBACK = "-syslog protocol {rfc3164,udp,[{ip,{127,0,0,1}}]}"
NO_SPINNING = "+sbwt none +sbwtdcpu none +sbwtdio none"


def cluster_environment(prefix, folder):
    """For the nodes and the commands. It writes their cookie, which the nodes would race to make."""
    cookie = folder / ".erlang.cookie"
    cookie.touch(0o600)
    cookie.write_text(secrets.token_hex(16))
    return {
        "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}",
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "RABBITMQ_CONF_ENV_FILE": os.devnull,
    }


def node_environment(name, folder):
    return {
        "RUNNING_UNDER_SYSTEMD": "true",  # the script then becomes the node, in place of forking it
        "RABBITMQ_NODENAME": name,
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "advanced.config"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder / "data"),
        "RABBITMQ_LOG_BASE": str(folder),
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"{NO_SPINNING} {SYSLOG_ON_LOOPBACK}",
        "ERL_CRASH_DUMP": str(folder / "crash.dump"),
    }


class RabbitMq(System):
    title = "RabbitMQ, quorum"
    clients = ("amqp",)
    durability = "quorum queues on three nodes; a majority has synced before a confirm"
    tuning = "no plug-ins, no busy waiting, clients on the queue's leader"
    nodes = 3

    def install(self):
        self._prefix = install.rabbitmq()
        self._scripts = self._prefix / "lib" / "rabbitmq" / "sbin"
        self.version = install.RABBITMQ_VERSION

    def start(self, cluster):
        self.cluster = cluster
        epmd_port, *ports = _free_ports(1 + self.nodes)
        self._env = cluster_environment(self._prefix, cluster.folder) | {
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_FLAGS": "-kernel inet_dist_use_interface {127,0,0,1}",
        }
        # Erlang would otherwise start an epmd that outlives the nodes.
        epmd = cluster.launch([self._prefix / "bin" / "epmd", "-d"], "epmd", env=self._env)
        wait_for_log(epmd, "epmd running")
        names = [f"rabbit{number}@localhost" for number in range(1, self.nodes + 1)]
        hosts = [next(cluster.hosts) for _ in names]
        self.host = hosts[0]
        self.processes = [self._launch(*node, names) for node in zip(names, hosts, ports, strict=True)]
        for process in self.processes:
            wait_for_log(process, "Server startup complete")
        if (running := self._running_nodes(names[0])) != names:
            raise RuntimeError(f"RabbitMQ's cluster has only {running}")

    def _launch(self, name, host, port, names):
        folder = self.cluster.folder / name
        folder.mkdir()
        members = (f"cluster_formation.classic_config.nodes.{i} = {n}" for i, n in enumerate(names, 1))
        (folder / "rabbitmq.conf").write_text(CONFIG.format(host=host, port=port, members="\n".join(members)))
        env = self._env | node_environment(name, folder) | {"RABBITMQ_DIST_PORT": str(port)}
        return self.cluster.launch([self._scripts / "rabbitmq-server"], "rabbitmq", env=env)

    def _running_nodes(self, name):
        command = [self._scripts / "rabbitmqctl", "--node", name, "cluster_status", "--formatter", "json"]
        status = self.cluster.launch(command, "rabbitmqctl", env=self._env).succeed()
        return sorted(json.loads(status.output)["running_nodes"])

    def is_whole(self):
        troubled = re.compile(r"node \S+ down|resource limit alarm set")
        return super().is_whole() and not any(troubled.search(everything_from(p)) for p in self.processes)


class RabbitMqClassic(RabbitMq):
    title = "RabbitMQ, classic"
    durability = "durable classic queues on one node; its copy is not synced before a confirm"
    syncs = False
    tuning = "no plug-ins, no busy waiting"
    queue_type = "classic"
    nodes = 1


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]
