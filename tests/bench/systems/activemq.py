"""ActiveMQ Classic on one node. ActiveMqBroker.java has its settings."""

from bench import install
from bench.systems.base import JVM_FLAGS, JVM_WARM_UP, System, wait_for_log


class ActiveMq(System):
    title = "ActiveMQ Classic"
    clients = ("jms",)
    durability = "one node; its one copy in KahaDB is synced before a confirm"
    tuning = "journal files filled ahead, 1 GiB for messages, no JMX or advisories, parallel GC"
    warm_up = JVM_WARM_UP

    def install(self):
        self._class_path = install.class_path()
        self.version = install.jar_version("activemq-broker")

    def start(self, cluster):
        self.cluster = cluster
        self.host = next(cluster.hosts)
        command = ["java", *JVM_FLAGS, "-cp", self._class_path, "ActiveMqBroker"]
        self.processes = [cluster.launch([*command, self.host, cluster.folder / "activemq"], "activemq")]
        wait_for_log(self.processes[0], "The broker is ready")
