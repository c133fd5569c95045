"""ActiveMQ Classic on one node. ActiveMqBroker.java has its settings."""

from bench import install
from bench.systems.base import JVM_FLAGS, System, wait_for_log


class ActiveMq(System):
    title = "ActiveMQ"
    clients = ("jms",)
    durability = (
        "one node; its copy in KahaDB is synced before a confirm, unless a consumer has acknowledged it"
    )
    tuning = "journal files filled ahead, 1 GiB for messages, no JMX or advisories, parallel GC"
    dispatches_while_storing = True

    def install(self):
        self._class_path = install.class_path()
        self.version = install.jar_version("activemq-broker")

    def start(self, cluster):
        self.cluster = cluster
        self.host = next(cluster.hosts)
        command = ["java", *JVM_FLAGS, "-cp", self._class_path, "ActiveMqBroker"]
        arguments = [self.host, cluster.folder / "activemq", self.dispatches_while_storing]
        self.processes = [cluster.launch([*command, *arguments], "activemq")]
        wait_for_log(self.processes[0], "The broker is ready")


class ActiveMqStoreFirst(ActiveMq):
    title = "ActiveMQ, store first"
    durability = "one node; its copy in KahaDB is synced before a confirm or a delivery"
    tuning = "the same, and `concurrentStoreAndDispatchQueues=false`"
    dispatches_while_storing = False
