"""An Artemis primary with a replicating backup."""

import platform
import re

from bench import disk, install
from bench.systems.base import JVM_FLAGS, System, everything_from, wait_for_log

BOOTSTRAP = """<broker xmlns="http://activemq.apache.org/schema">
  <jaas-security domain="activemq"/>
  <server configuration="file:{folder}/etc/broker.xml"/>
</broker>
"""
BROKER = """<configuration xmlns="urn:activemq"><core xmlns="urn:activemq:core">
  <name>{role}</name>
  <security-enabled>false</security-enabled>
  <jmx-management-enabled>false</jmx-management-enabled>
  <journal-type>ASYNCIO</journal-type>
  <journal-datasync>true</journal-datasync>
  <journal-sync-transactional>true</journal-sync-transactional>
  <journal-sync-non-transactional>true</journal-sync-non-transactional>
  <journal-buffer-timeout>{sync_ns}</journal-buffer-timeout>
  <journal-file-size>64M</journal-file-size>
  <journal-min-files>10</journal-min-files>
  <journal-pool-files>20</journal-pool-files>
  <journal-max-io>4096</journal-max-io>
  <critical-analyzer>false</critical-analyzer>
  <max-disk-usage>100</max-disk-usage>
  <connectors>
    <connector name="self">tcp://{host}:61616</connector>
    <connector name="other">tcp://{other}:61616</connector>
  </connectors>
  <acceptors>
    <acceptor name="all">tcp://{host}:61616?{acceptor}</acceptor>
  </acceptors>
  <cluster-connections><cluster-connection name="pair">
    <connector-ref>self</connector-ref>
    <static-connectors><connector-ref>other</connector-ref></static-connectors>
  </cluster-connection></cluster-connections>
  <ha-policy><replication><{role}/></replication></ha-policy>
</core></configuration>
"""
ACCEPTOR = {
    "protocols": "CORE,OPENWIRE",
    "supportAdvisory": "false",
    "openwireUseDuplicateDetectionOnFailover": "false",
    "tcpSendBufferSize": 1 << 20,
    "tcpReceiveBufferSize": 1 << 20,
    "directDeliver": "false",
}
PROPERTIES = [
    "-Dio.netty.leakDetection.level=disabled",
    "-Dorg.slf4j.simpleLogger.log.org.apache.activemq.audit=off",
]
MANAGEMENT = '<management-context xmlns="http://activemq.apache.org/schema"/>'
LOGGING = """rootLogger = INFO, console
logger.audit.name = org.apache.activemq.audit
logger.audit.level = OFF
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d %level %msg%n
"""
USES_LIBAIO = "AMQ221012"
IS_ACTIVE = "AMQ221007"
BACKUP_IS_IN_SYNC = "AMQ221024"
REPLICATION_ENDED = re.compile("AMQ222092|AMQ222207")


def create_instance(home, folder, broker_xml):
    """An instance of the distribution in `home`. Returns the command that runs it."""
    (folder / "etc").mkdir(parents=True)
    (folder / "etc" / "bootstrap.xml").write_text(BOOTSTRAP.format(folder=folder))
    (folder / "etc" / "broker.xml").write_text(broker_xml)
    (folder / "etc" / "management.xml").write_text(MANAGEMENT)
    (folder / "etc" / "log4j2.properties").write_text(LOGGING)
    places = [f"-Dartemis.home={home}", f"-Dartemis.instance={folder}"]
    places += [f"-Djava.library.path={home}/bin/lib/linux-{platform.machine()}"]
    boot = ["-cp", home / "lib" / "artemis-boot.jar", "org.apache.activemq.artemis.boot.Artemis"]
    return ["java", *JVM_FLAGS, *places, *boot, "run"]


class Artemis(System):
    title = "Artemis"
    clients = ("jms",)
    durability = "a replicated pair; the primary has synced, and the backup has received, before a confirm"
    tuning = (
        "libaio journal filled ahead, its buffer timed to the disk, 1 MiB socket buffers, no direct "
        "delivery, no JMX, security, advisories or duplicate detection, parallel GC"
    )

    def install(self):
        self._class_path, self._libraries = install.artemis_broker()
        self.version = install.jar_version("artemis-server", install.ARTEMIS_POM)

    def start(self, cluster):
        self.cluster = cluster
        self.host, backup_host = next(cluster.hosts), next(cluster.hosts)
        sync_ns = round(disk.sample(cluster.folder, seconds=0.1)["sync_ms"] * 1e6)
        primary = self._launch(role="primary", host=self.host, other=backup_host, sync_ns=sync_ns)
        backup = self._launch(role="backup", host=backup_host, other=self.host, sync_ns=sync_ns)
        self.processes = [primary, backup]
        wait_for_log(primary, IS_ACTIVE)
        if USES_LIBAIO not in everything_from(primary):
            raise RuntimeError(f"Artemis cannot use libaio here:\n{everything_from(primary)}")
        wait_for_log(backup, BACKUP_IS_IN_SYNC)

    def _launch(self, role, **settings):
        folder = self.cluster.folder / role
        folder.mkdir()
        acceptor = ";".join(f"{name}={value}" for name, value in ACCEPTOR.items())
        config = folder / "broker.xml"
        config.write_text(BROKER.format(role=role, acceptor=acceptor, **settings))
        places = [f"-Dartemis.instance={folder}", f"-Djava.library.path={self._libraries}"]
        command = ["java", *JVM_FLAGS, *PROPERTIES, *places, "-cp", self._class_path, "ArtemisBroker", config]
        return self.cluster.launch(command, f"artemis-{role}")

    def is_whole(self):
        primary, backup = map(everything_from, self.processes)
        return super().is_whole() and not REPLICATION_ENDED.search(primary) and IS_ACTIVE not in backup
