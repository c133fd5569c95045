"""The Java tests against Debian's ActiveMQ, which shows that they expect what ActiveMQ does."""

import pytest
from jms import junit, pairs

pytestmark = pytest.mark.xdist_group("activemq")


@pytest.fixture(scope="module")
def runner(request, tmp_path_factory):
    yield from junit.serve(request, tmp_path_factory.mktemp("reference"), pairs.ActiveMQ, junit.DEBIAN_SUITE)


@pytest.mark.parametrize("case", junit.cases(junit.SOURCES))
def test_reference(runner, case):
    runner.check(case)
