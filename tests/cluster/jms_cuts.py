"""Stock JMS clients whose connections break every few transactions, far more often than a fault run's do.

TANDEMQ_CUTS makes the run longer.
"""

import json
import os

import checker
import jms_clients
from harness import binary, wait_until
from history import OK, History, Transaction
from jms.jvm import OPENWIRE_PORT
from relay import Cutter

CUTS = int(os.environ.get("TANDEMQ_CUTS", "300"))
DETOUR_PORT = OPENWIRE_PORT + 1
QUEUES = ("work", "left", "right", "plain")
COMPETITORS = jms_clients.competitors("work", "left", "right")
CLIENTS = {
    **{f"jms-feeder-{number}": ("produce+urgent", "work") for number in range(4)},
    **{f"jms-producer-{number}": ("produce+urgent", "plain") for number in range(2)},
    **COMPETITORS,
    **jms_clients.readers("plain"),
}


def read_history(events):
    history = History()
    for name, path in events.items():
        for line in path.read_text().rpartition("\n")[0].splitlines():
            history.add(name, line)
    return history


def committers(events):
    operations = read_history(events).operations
    return {each.client for each in operations if isinstance(each, Transaction) and each.outcome == OK}


def drain(cluster, queue):
    command = [binary("workload-client"), f"drain-{queue}", 1, cluster.nameservers[0].host, "drain", queue]
    return cluster.launch(command, "drain").succeed().output_path


def check(cluster, program=jms_clients.PROGRAM):
    """At the broker's default settings, and with the client's default limit on redeliveries."""
    master, _ = cluster.start_pair(nameservers=1).wait_for_pair()
    with Cutter((master.host, DETOUR_PORT), (master.host, OPENWIRE_PORT)) as cutter:
        options = "&updateURIsSupported=false&maxReconnectDelay=10"
        jvm, events = jms_clients.start(cluster, 1, CLIENTS, options, ([master], DETOUR_PORT), program)
        for count in [*range(0, CUTS, 10), CUTS]:
            wait_until(lambda count=count: cutter.cuts >= count or not jvm.running, "more cuts")
        cutter.relent()
        wait_until(lambda: committers(events) >= COMPETITORS.keys() or not jvm.running, "a commit of each")
        jvm.succeed()
    history = read_history(events | {f"drain-{queue}": drain(cluster, queue) for queue in QUEUES})
    dead = cluster.run("browse", "queue:ActiveMQ.DLQ", "--json").succeed().lines
    violations = [
        *checker.check(history, {}),
        *checker.dead_letters(json.loads(line)["death"] for line in dead),
    ]
    assert not violations, "\n".join(f"{kind}: {text}" for kind, _, text in violations[:30])
    commits = sum(isinstance(each, Transaction) and each.outcome == OK for each in history.operations)
    resets = master.process.log.count("stale copies")
    print(f"{cutter.cuts} cuts, {resets} resets, {len(history.messages)} messages, {commits} commits")
