"""RocketMQ's Java clients against TandemQ. `-k "5.3.3 and PullTest"` picks some.

With TANDEMQ_ROCKETMQ=reference the same tests run against RocketMQ's own servers instead.
"""

import os

import pytest
from clients import maven, rocketmq_rigs
from jms import junit

IS_REFERENCE = os.environ.get("TANDEMQ_ROCKETMQ") == "reference"
VERSIONS = [pytest.param(each, marks=pytest.mark.xdist_group(each)) for each in maven.ROCKETMQ_VERSIONS]


@pytest.fixture(scope="module", params=VERSIONS)
def runner(request, tmp_path_factory):
    rig = rocketmq_rigs.RocketMQ if IS_REFERENCE else rocketmq_rigs.TandemQ
    program = maven.rocketmq_suite(request.param)
    folder = tmp_path_factory.mktemp("rocketmq")
    yield from junit.serve(request, folder, lambda cluster: rig(cluster, program, request.param), program)


@pytest.mark.parametrize("case", junit.cases(maven.ROCKETMQ_SOURCES))
def test_rocketmq(runner, case):
    runner.check(case)
