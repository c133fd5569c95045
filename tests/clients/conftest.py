"""The brokers that the tests share."""

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402
from interop import references  # noqa: E402
from jms.pairs import BROKER_FLAGS  # noqa: E402
from process.conftest import cluster, pytest_runtest_makereport  # noqa: E402, F401


@pytest.fixture(scope="session")
def rabbitmq(tmp_path_factory):
    """The address of Debian's RabbitMQ."""
    with harness.Cluster(tmp_path_factory.mktemp("rabbitmq")) as reference:
        yield references.rabbitmq(reference)


@pytest.fixture(scope="module")
def shared_pair(tmp_path_factory):
    with harness.Cluster(tmp_path_factory.mktemp("pair")) as pair:
        yield pair.start_pair(*BROKER_FLAGS)


@pytest.fixture
def both_brokers(shared_pair):
    """The addresses of the pair, the slave's first."""
    return [broker.host for broker in reversed(shared_pair.wait_for_pair())]


@pytest.fixture(params=["tandemq", "rabbitmq"])
def amqp_hosts(request):
    """The addresses of the pair, and in a second run of the test that of RabbitMQ."""
    if request.param == "rabbitmq":
        return [request.getfixturevalue("rabbitmq")]
    return request.getfixturevalue("both_brokers")
