"""Works JMS connections in a JVM, from any number of threads. Remote.java is the other side."""

import dataclasses
import itertools
import queue
import subprocess
import threading
from pathlib import Path

from clients import maven
from harness import PATIENCE
from jms.jvm import CLIENT_JARS, Program, debian_jars

HERE = Path(__file__).parent
serial = itertools.count(1)


class JmsError(Exception):
    pass


def _logging(jars):
    return tuple(jar for jar in jars if "slf4j-nop" not in jar.name)


def program(client):
    if client == "5.x":
        return Program("remote", (HERE,), _logging(CLIENT_JARS + debian_jars("slf4j-jdk14")))
    jars = maven.fetch_jars("maven-logging", maven.HERE / "pom.xml", "-Plogging")
    return dataclasses.replace(maven.for_jakarta("jakarta-remote", [HERE]), jars=_logging(jars))


class Jvm:
    def __init__(self, cluster, client):
        self._process = cluster.launch(program(client).command("Remote"), "remote", stdout=subprocess.PIPE)
        self._answers = {}
        self._writing = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def ask(self, name, verb, argument):
        answers = self._answers.setdefault(name, queue.SimpleQueue())
        with self._writing:
            self._process.write(f"{name} {verb} {argument}\n".encode())
        try:
            outcome, text = answers.get(timeout=PATIENCE)
        except queue.Empty:
            raise TimeoutError(f"waited {PATIENCE} s for {verb} {argument:.200}") from None
        if outcome != "ok":
            raise JmsError(text)
        return text

    def _read(self):
        with self._process.popen.stdout as lines:
            for line in lines:
                name, *answer = line.decode().removesuffix("\n").split(" ", 2)
                self._answers[name].put(answer)


class Connection:
    """With a producer and a consumer of a queue of its own. One thread at a time may use it."""

    def __init__(self, jvm):
        self.number = next(serial)
        self._jvm = jvm

    def ask(self, verb, argument=""):
        return self._jvm.ask(f"remote{self.number}", verb, argument)

    def receive_until(self, last):
        bodies = [self.ask("receive")]
        while bodies[-1] != last:
            bodies.append(self.ask("receive"))
        return bodies

    def echo(self):
        """Sends a message and receives it. Earlier ones may come again, if a failover lost their acks."""
        body = f"echo{next(serial)}"
        self.ask("send", body)
        self.receive_until(body)
