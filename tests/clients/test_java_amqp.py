"""RabbitMQ's Java client and Spring AMQP, against TandemQ."""

import maven
import pytest
from jms import junit, pairs

pytestmark = pytest.mark.xdist_group("java-amqp")


@pytest.fixture(scope="module")
def runner(request, tmp_path_factory):
    yield from junit.serve(request, tmp_path_factory.mktemp("amqp"), pairs.TandemQ, maven.amqp_suite())


@pytest.mark.parametrize("case", junit.cases(maven.AMQP_SOURCES))
def test_java_amqp(runner, case):
    runner.check(case)
