"""Starts the stock JMS clients of java/, which know only the name servers."""

from pathlib import Path

from harness import NAMESERVER_PORT
from jms.jvm import CLIENT_JARS, Program, failover_url

HERE = Path(__file__).parent
SOURCES = (HERE / "java", HERE.parent / "jms/src/tandemq/Branch.java")
PROGRAM = Program("workload", SOURCES, CLIENT_JARS)

# They leave a silent master after one to two seconds, and retry often.
IMPATIENT = (
    "&maxReconnectDelay=100&nested.connectionTimeout=500&nested.wireFormat.maxInactivityDuration=1000"
    "&nested.wireFormat.maxInactivityDurationInitalDelay=1000"
)


def competitors(source, *targets):
    """Every way to consume in a transaction, for one queue."""
    habits = ("transact", "transact+stays", "transact+each+stays", "transact+sorts", "transact+listens+stays")
    habits += ("xa", "xa+stays", "xa+each+stays", *["transact+shares+stays"] * 2)
    return {f"jms-{each.replace('+', '-')}-{n}": (each, source, *targets) for n, each in enumerate(habits)}


def readers(source):
    """Every way to consume without one."""
    habits = ("consume", "consume+listens", "consume+batches", "consume+batches+sorts", "consume+each")
    return {f"jms-{each.replace('+', '-')}": (each, source) for each in habits}


def start(cluster, seed, clients, url_options="", target=None, program=PROGRAM):
    """`clients` maps a name to its Habits.java and its queues. Returns the JVM, and event files.

    `target` is other servers, and their port."""
    url = failover_url(*target or (cluster.nameservers, NAMESERVER_PORT), "?randomize=false" + url_options)
    events = {name: cluster.folder / f"{name}.events" for name in clients}
    for path in events.values():
        path.touch()
    roles = [",".join([name, *words]) for name, words in clients.items()]
    command = program.command("tandemq.Workload", url, seed, cluster.folder, *roles)
    return cluster.launch([*cluster.client_prefix, *command], "jms"), events
