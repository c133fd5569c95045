"""The stock clients, and the programs in apps/ that use them.

A client's producer sends to the queue NAME-out, and its consumer reads NAME-in. The programs find the broker
in their environment, and print the events that ledger.py describes.
"""

import functools
import sys
from dataclasses import dataclass
from pathlib import Path

from clients import installs, maven, readme_url, rocketmq_rigs
from harness import SOURCE
from jms.jvm import OPENWIRE_PORT, Program

APPS = Path(__file__).with_name("apps")
PINS = SOURCE / "tests" / "clients"
PERIOD_MS = 50  # between two messages of a producer or a feed
PAUSE_MS = 100  # of a reconnect loop, for the clients that have none
SIDES = {"producer": "out", "consumer": "in"}


@dataclass(frozen=True)
class Client:
    """The delays are the seconds that the client waits of its own accord if its first reconnect fails."""

    title: str
    protocol: str
    program: str
    producer_delay: float
    consumer_delay: float


CLIENTS = {
    "jms": Client("JMS", "openwire", "java", 0.01, 0.01),
    "jms-readme": Client("JMS, the README's URL", "openwire", "java", 0.01, 0.01),
    "spring-jms": Client("Spring JMS", "openwire", "java", 0.01, 0.01),
    "spring-amqp": Client("Spring AMQP", "amqp", "java", 0, 5),
    "pika": Client("pika", "amqp", "python", PAUSE_MS / 1000, PAUSE_MS / 1000),
    # A worker pauses for 2 s after a refusal, and then listens for other workers for 1 s.
    "celery": Client("Celery", "amqp", "celery", 0.2, 3),
    "amqplib": Client("amqplib", "amqp", "node", PAUSE_MS / 1000, PAUSE_MS / 1000),
    "stomp-py": Client("stomp.py", "stomp", "python", PAUSE_MS / 1000, PAUSE_MS / 1000),
    "rocketmq-4": Client("RocketMQ 4.9", "rocketmq", "4.9.8", 0, 1),
    "rocketmq-5": Client("RocketMQ 5", "rocketmq", "5.3.3", 0, 1),
}


def queue_of(name, side):
    return f"{name}-{SIDES[side]}"


@functools.cache
def _java(name, jars):
    return Program(f"failover-{name}", (APPS / "App.java", APPS / name.partition("-")[0]), jars)


def _commands(program, names, folder):
    if program == "java":
        return [_java("jms_amqp", maven.fetch_jars()).command("Main", *names)]
    if program == "python":
        return [[sys.executable, APPS / "pika_stomp.py", *names]]
    if program == "node":
        modules = installs.node_modules(PINS / "node" / "package.json")
        return [["env", f"NODE_PATH={modules}", "node", APPS / "amqplib_app.js"]]
    if program == "celery":
        python = installs.python_with(PINS / "celery_app" / "requirements.txt")
        return [[python, APPS / "celery_app.py", side] for side in SIDES]
    java = _java(f"rocketmq-{program}", maven.rocketmq_jars(program))
    return [java.command("Main", *names, **rocketmq_rigs.client_properties(folder / program, program))]


def commands(names, folder):
    """Pairs of a label and a command that together run these clients. The first call fetches and compiles."""
    programs = {}
    for name in names:
        programs.setdefault(CLIENTS[name].program, []).append(name)
    return [(key, command) for key, its in programs.items() for command in _commands(key, its, folder)]


def environment(system):
    return {
        "ADDRESS": system.address,
        "NAMESERVERS": ",".join(system.nameservers),
        "README_URL": readme_url.url(f"tcp://{machine.host}:{OPENWIRE_PORT}" for machine in system.machines),
        "QUEUE_TYPE": system.queue_type,
        "PERIOD_MS": str(PERIOD_MS),
        "PAUSE_MS": str(PAUSE_MS),
    }
