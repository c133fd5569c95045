"""Stock AMQP and STOMP clients. With TANDEMQ_REFERENCE=1 they run against RabbitMQ and ActiveMQ."""

import itertools
import os

import pytest

pytest.register_assert_rewrite("harness", "rabbit", "stomper")

import capped  # noqa: E402
import harness  # noqa: E402
import references  # noqa: E402
from process.conftest import cluster, lone, pair, pytest_runtest_makereport  # noqa: E402, F401

IS_REFERENCE = os.environ.get("TANDEMQ_REFERENCE") == "1"
FLAGS = [
    "--amqp-virtual-hosts",
    "other",
    "--websocket-origins",
    "https://shop.example",
    "--max-message-size",
    "1MiB",
]
serial = itertools.count()


def pytest_itemcollected(item):
    if IS_REFERENCE and not item.get_closest_marker("xdist_group"):  # the references are slow to start
        item.add_marker(pytest.mark.xdist_group("interop"))


def pytest_runtest_setup(item):
    if IS_REFERENCE and ("cluster" in item.fixturenames or item.get_closest_marker("only_tandemq")):
        pytest.skip("TandemQ's own")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    with harness.Cluster(tmp_path_factory.mktemp("shared")) as shared:
        yield shared


@pytest.fixture(scope="session")
def tandemq_host(shared):
    shared.add_broker("lone", *FLAGS, prefix=capped.cap()).start()
    return shared.wait_for_master().host


@pytest.fixture(scope="session")
def amqp_host(request, shared):
    return references.rabbitmq(shared) if IS_REFERENCE else request.getfixturevalue("tandemq_host")


@pytest.fixture(scope="session")
def stomp_host(request, shared):
    return references.activemq(shared) if IS_REFERENCE else request.getfixturevalue("tandemq_host")


@pytest.fixture
def differs():
    """Chooses the expectation where TandemQ deliberately differs from the reference."""
    return lambda tandemq, reference: reference if IS_REFERENCE else tandemq


@pytest.fixture
def name():
    """A name that no other test uses."""
    return f"t{next(serial)}"


@pytest.fixture
def rabbit(amqp_host):
    from rabbit import Rabbit

    with Rabbit(amqp_host) as client:
        yield client


@pytest.fixture
def stomper(stomp_host):
    """Makes connections, and closes them afterwards."""
    from stomper import Stomper

    made = []

    def connect(**options):
        made.append(Stomper(stomp_host, **options))
        return made[-1]

    yield connect
    for client in made:
        client.close()
