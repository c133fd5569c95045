"""The Java tests, with Debian's ActiveMQ client, against TandemQ. `-k SelectorTest` picks some."""

import pytest
from jms import junit, pairs

pytestmark = pytest.mark.xdist_group("jms")


@pytest.fixture(scope="module")
def runner(request, tmp_path_factory):
    yield from junit.serve(request, tmp_path_factory.mktemp("jms"), pairs.TandemQ, junit.DEBIAN_SUITE)


@pytest.mark.parametrize("case", junit.cases(junit.SOURCES))
def test_jms(runner, case):
    runner.check(case)
