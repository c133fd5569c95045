"""RabbitMQ 4 and Debian's ActiveMQ, each on loopback alone and in a folder of the test's own."""

import json
import os
import socket
import subprocess
from pathlib import Path

from harness import BUILD, PATIENCE, wait_until
from jms.jvm import BROKER_JARS, Program, debian_jars

HERE = Path(__file__).parent
RABBITMQ = BUILD / "rabbitmq4"
ACTIVEMQ = Program(
    "stomp-reference", (HERE / "StompReference.java",), BROKER_JARS + debian_jars("activemq-stomp")
)
NODE = "reference@localhost"

# RabbitMQ tries its node's port on every address unless Erlang has named the node and opened that already.
# Its schedulers must not spin on shared cores.
# Even when unused, its syslog library would open a UDP socket on every address.
# By default it looks for consumers that have timed out only once a minute.
SERVER_FLAGS = (
    f"-sname {NODE} +sbwt none +sbwtdcpu none +sbwtdio none -rabbit channel_tick_interval 250 "
    "-syslog protocol {rfc3164,udp,[{ip,{127,0,0,1}}]}"
)
# These also reach the helper nodes that RabbitMQ starts.
LOOPBACK_FLAGS = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"


def wait_for_port(process, host, port):
    def answers():
        assert process.running, process.log + process.output.decode()
        with socket.socket() as probe:
            return probe.connect_ex((host, port)) == 0

    wait_until(answers, f"port {port}", 3 * PATIENCE)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def rabbitmq(cluster, definitions=None):
    """Returns its address, once it serves. With `definitions`, it has only the users that those name."""
    subprocess.run([HERE / "install-rabbitmq", RABBITMQ], check=True)
    host = next(cluster.hosts)
    epmd_port = free_port()
    folder = cluster.folder / "rabbitmq"
    folder.mkdir()
    settings = f"listeners.tcp.default = {host}:5672\nloopback_users = none\n"
    if definitions is not None:
        (folder / "definitions.json").write_text(json.dumps(definitions))
        settings += f"load_definitions = {folder}/definitions.json\n"
    (folder / "rabbitmq.conf").write_text(settings)
    environment = {
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "PATH": f"{RABBITMQ}/bin:{os.environ['PATH']}",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": SERVER_FLAGS,
        "ERL_FLAGS": LOOPBACK_FLAGS,
        "ERL_CRASH_DUMP_SECONDS": "0",
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(epmd_port),
        "RABBITMQ_NODENAME": NODE,
        "RABBITMQ_ALLOW_INPUT": "1",  # its script then becomes the server, so that a kill reaches that
        "RABBITMQ_CONF_ENV_FILE": str(folder / "none"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "none"),
        "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(folder),
        "RABBITMQ_LOG_BASE": str(folder),
    }
    epmd = cluster.launch([RABBITMQ / "bin/epmd"], "epmd", env=environment)
    wait_for_port(epmd, "127.0.0.1", epmd_port)
    server = cluster.launch([RABBITMQ / "lib/rabbitmq/sbin/rabbitmq-server"], "rabbitmq", env=environment)
    wait_for_port(server, host, 5672)
    return host


def activemq(cluster):
    """Returns its address, once it serves STOMP."""
    host = next(cluster.hosts)
    command = ACTIVEMQ.command("StompReference", host, cluster.folder / "activemq")
    wait_for_port(cluster.launch(command, "activemq"), host, 61613)
    return host
