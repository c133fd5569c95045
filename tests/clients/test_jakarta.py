"""The Java tests with the 6.x client, and those with Spring, against TandemQ."""

import maven
import pytest
from jms import junit, pairs

pytestmark = pytest.mark.xdist_group("jakarta")


@pytest.fixture(scope="module")
def runner(request, tmp_path_factory):
    yield from junit.serve(request, tmp_path_factory.mktemp("jakarta"), pairs.TandemQ, maven.jakarta_suite())


@pytest.mark.parametrize("case", junit.cases(junit.SOURCES, maven.SPRING_SOURCES))
def test_jakarta(runner, case):
    runner.check(case)
