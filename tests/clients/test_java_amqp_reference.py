"""The tests with Spring AMQP that kill no broker, against Debian's RabbitMQ."""

import types

import maven
import pytest
from jms import junit

pytestmark = pytest.mark.xdist_group("rabbitmq")

CASES = [case for case in junit.cases(maven.AMQP_SOURCES) if not junit.runs_alone(case)]


@pytest.fixture(scope="module")
def runner(request, tmp_path_factory, rabbitmq):
    broker = types.SimpleNamespace(properties={"broker": "rabbitmq"}, master=lambda: f"tcp://{rabbitmq}")
    yield from junit.serve(request, tmp_path_factory.mktemp("amqp"), lambda _: broker, maven.amqp_suite())


@pytest.mark.parametrize("case", CASES)
def test_java_amqp_reference(runner, case):
    runner.check(case)
