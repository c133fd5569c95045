"""Debian's RabbitMQ and ActiveMQ, each on a loopback address and in a folder of the test's own."""

import contextlib
import socket
import subprocess

from harness import SOURCE, wait_until

RABBITMQ = "/usr/lib/rabbitmq/bin"


def wait_for_port(process, host, port):
    def answers():
        assert process.running, process.log
        with socket.socket() as probe:
            return probe.connect_ex((host, port)) == 0

    wait_until(answers, f"port {port}", timeout=180)


@contextlib.contextmanager
def rabbitmq(cluster):
    host = next(cluster.hosts)
    folder = cluster.folder / "rabbitmq"
    folder.mkdir()
    (folder / "rabbitmq.conf").write_text(
        f"listeners.tcp.default = {host}:5672\ndistribution.listener.interface = 127.0.0.1\n"
    )
    environment = {
        "HOME": str(folder),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": "14369",
        "RABBITMQ_NODENAME": "reference@localhost",
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder),
        "RABBITMQ_LOG_BASE": str(folder),
    }
    cluster.launch(["epmd"], "epmd", env=environment)
    server = cluster.launch([f"{RABBITMQ}/rabbitmq-server"], "rabbitmq", env=environment)
    wait_for_port(server, host, 5672)
    try:
        yield host
    finally:
        server.signal(15)
        server.wait()


def activemq(cluster):
    host = next(cluster.hosts)
    jars = subprocess.check_output(["find", "/usr/share/activemq/lib", "-name", "*.jar"], text=True).split()
    source = SOURCE / "tests/interop/StompReference.java"
    wait_for_port(cluster.launch(["java", "-cp", ":".join(jars), source, host], "activemq"), host, 61613)
    return host
