"""The tests with Spring against Debian's ActiveMQ."""

import maven
import pytest
from jms import junit, pairs

pytestmark = pytest.mark.xdist_group("jakarta")  # whose program it shares


@pytest.fixture(scope="module")
def runner(request, tmp_path_factory):
    yield from junit.serve(request, tmp_path_factory.mktemp("spring"), pairs.ActiveMQ, maven.jakarta_suite())


@pytest.mark.parametrize("case", junit.cases(maven.SPRING_SOURCES))
def test_spring_reference(runner, case):
    runner.check(case)
