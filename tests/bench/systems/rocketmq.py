"""RocketMQ: a name server, and a synchronous master with its slave."""

import harness
from bench import install
from bench.systems.base import JVM_FLAGS, START_SECONDS, System
from clients import rocketmq_servers

PATIENT_MS = 60_000
SETTINGS = {
    "flushDiskType": "SYNC_FLUSH",
    # Without these two, version 5 confirms before the slave has the message, whatever the master's role.
    "totalReplicas": 2,
    "inSyncReplicas": 2,
    "maxTransferCountOnMessageInMemory": 256,
    "timerWheelEnable": "false",
    # It would refuse sends that have waited, where the others hold the producer back.
    "waitTimeMillsInSendQueue": PATIENT_MS,
    "osPageCacheBusyTimeOutMills": PATIENT_MS,
    "syncFlushTimeout": PATIENT_MS,
    "slaveTimeout": PATIENT_MS,
}


class RocketMq(System):
    title = "RocketMQ"
    clients = ("rocketmq",)
    durability = (
        "`SYNC_MASTER` with `SYNC_FLUSH`, a slave and a name server; "
        "the master has synced, and the slave has written, before a confirm"
    )
    tuning = "pulls of 256 messages, no timer wheel, no refusal of sends that wait, parallel GC"

    def install(self):
        install.jars()  # and with them Java and Maven
        _ = rocketmq_servers.program().classes
        self.version = rocketmq_servers.VERSION

    def start(self, cluster):
        self.cluster = cluster
        java = ["java", *JVM_FLAGS]
        address, nameserver = rocketmq_servers.start_nameserver(cluster)
        self.nameserver = address.split(":")[0]
        self.host = next(cluster.hosts)
        master = rocketmq_servers.start_broker(
            cluster, address, java, self.host, **SETTINGS, brokerRole="SYNC_MASTER"
        )
        slave = rocketmq_servers.start_broker(
            cluster, address, java, **SETTINGS, brokerRole="SLAVE", brokerId=1
        )
        self.processes = [master, slave, nameserver]
        log = rocketmq_servers.home_of(cluster, self.host) / "logs" / "rocketmqlogs" / "store.log"
        harness.wait_until(
            lambda: "state to TRANSFER" in log.read_text(), "the slave to follow", START_SECONDS
        )
