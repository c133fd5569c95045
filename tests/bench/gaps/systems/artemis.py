"""An Artemis primary with a replicating backup, behind HAProxy. A lock in ZooKeeper decides who serves."""

import signal

from bench import install
from bench.gaps.systems import haproxy
from bench.gaps.systems.base import System
from bench.systems.artemis import BACKUP_IS_IN_SYNC, IS_ACTIVE, create_instance
from bench.systems.base import wait_for_log
from jms.jvm import JAVA

BROKER = """<configuration xmlns="urn:activemq"><core xmlns="urn:activemq:core">
  <name>{role}</name>
  <security-enabled>false</security-enabled>
  <jmx-management-enabled>false</jmx-management-enabled>
  <max-disk-usage>100</max-disk-usage>
  <connectors>
    <connector name="self">tcp://{host}:61616</connector>
    <connector name="other">tcp://{other}:61616</connector>
  </connectors>
  <acceptors>
    <acceptor name="all">tcp://{host}:61616?protocols=CORE,OPENWIRE;supportAdvisory=false</acceptor>
    <acceptor name="stomp">tcp://{host}:61613?protocols=STOMP;anycastPrefix=/queue/</acceptor>
  </acceptors>
  <cluster-connections><cluster-connection name="pair">
    <connector-ref>self</connector-ref>
    <check-period>1000</check-period>
    <connection-ttl>4000</connection-ttl>
    <call-timeout>4000</call-timeout>
    <static-connectors><connector-ref>other</connector-ref></static-connectors>
  </cluster-connection></cluster-connections>
  <ha-policy><replication><{role}>
    <manager><properties>
      <property key="connect-string" value="{zookeeper}:2181"/>
      <property key="session-ms" value="4000"/>
    </properties></manager>
    {policy}
  </{role}></replication></ha-policy>
  <address-settings><address-setting match="#">
    <auto-delete-queues>false</auto-delete-queues>
    <auto-delete-addresses>false</auto-delete-addresses>
  </address-setting></address-settings>
</core></configuration>
"""
POLICIES = {"primary": "", "backup": "<allow-failback>false</allow-failback>"}
# The kernel of a frozen broker still accepts connections, so the check waits for an answer.
CHECK = (
    "option tcp-check",
    "tcp-check connect port 61613",
    "tcp-check send-binary " + b"CONNECT\n\n\0".hex(),
    "tcp-check expect string CONNECTED",
    haproxy.QUICK_CHECKS,
)


class Artemis(System):
    title = "Artemis"
    protocols = ("openwire", "stomp")
    marks_repeats = False
    setup = (
        "a replicated pair with its lock in ZooKeeper; the session and the pair's link time out after 4 s, "
        "in place of 18 and 60; HAProxy logs in twice a second, and closes a broker's connections after two "
        "failures"
    )

    def install(self):
        install.need_packages("haproxy")
        self._home = install.artemis()
        self._zookeeper_class_path = install.zookeeper_class_path()
        self.version = install.ARTEMIS_VERSION

    def start(self, segment, queues, streams):
        self.segment = segment
        self.machines = [segment.add_machine() for _ in POLICIES]
        zookeeper = self._start_zookeeper()
        self._commands, self._brokers = {}, {}
        for role, machine, other in zip(POLICIES, self.machines, reversed(self.machines), strict=True):
            hosts = {"host": machine.host, "other": other.host, "zookeeper": zookeeper}
            config = BROKER.format(role=role, policy=POLICIES[role], **hosts)
            command = create_instance(self._home, segment.folder / role, config)
            self._commands[role] = [*machine.prefix, *command]
            self._launch(role, IS_ACTIVE if role == "primary" else BACKUP_IS_IN_SYNC)
        self.address = haproxy.start(segment, self.machines, self.protocols, CHECK)

    def master(self):
        return self.machines[0], self._brokers["primary"]

    def restart_in_turn(self):
        for role in ("backup", "primary"):
            self._brokers[role].signal(signal.SIGTERM)
            self._brokers[role].wait()
            self._launch(role, BACKUP_IS_IN_SYNC)

    def _launch(self, role, awaited):
        self._brokers[role] = self.segment.launch(self._commands[role], f"artemis-{role}")
        wait_for_log(self._brokers[role], awaited)

    def _start_zookeeper(self):
        machine = self.segment.add_machine()
        java = [*JAVA, "-Dzookeeper.admin.enableServer=false", "-cp", self._zookeeper_class_path]
        server = ["org.apache.zookeeper.server.ZooKeeperServerMain", 2181, self.segment.folder / "zk", 2000]
        self.segment.launch([*machine.prefix, *java, *server], "zookeeper")
        return machine.host
