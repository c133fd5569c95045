"""amqplib and stomp.js. Each function test… of a file of scenarios is a test, in a process of its own."""

import re
from pathlib import Path

import installs
import pytest

pytestmark = pytest.mark.xdist_group("rabbitmq")

HERE = Path(__file__).with_name("node")
AMQPLIB = HERE / "amqplib_scenarios.js"
STOMPJS = HERE / "stompjs_scenarios.js"


def scenarios(script, failover):
    names = re.findall(r"^async function (test\w+)", script.read_text(), re.MULTILINE)
    return [name for name in names if ("Failover" in name) == failover]


def start(cluster, script, scenario, hosts):
    environment = {"NODE_PATH": str(installs.node_modules(HERE / "package.json"))}
    return cluster.launch(["node", script, scenario, *hosts], "node", env=environment)


@pytest.mark.parametrize("scenario", scenarios(AMQPLIB, failover=False))
def test_amqplib(cluster, amqp_hosts, scenario):
    assert start(cluster, AMQPLIB, scenario, amqp_hosts).succeed().lines == [b"passed"]


@pytest.mark.parametrize("scenario", scenarios(STOMPJS, failover=False))
def test_stompjs(cluster, both_brokers, scenario):
    assert start(cluster, STOMPJS, scenario, both_brokers).succeed().lines == [b"passed"]


@pytest.mark.parametrize(
    ("script", "scenario"),
    [
        pytest.param(script, scenario, id=f"{script.stem}-{scenario}")
        for script in (AMQPLIB, STOMPJS)
        for scenario in scenarios(script, failover=True)
    ],
)
def test_failover(cluster, shared_pair, both_brokers, script, scenario):
    node = start(cluster, script, scenario, both_brokers)
    node.wait_for_lines(1)
    shared_pair.fail_over()
    node.write(b"done\n")
    assert node.succeed().lines == [b"fail over", b"passed"]
