"""Run with `tests/run cluster`. The cluster of a test marked `root` is a Testbed; others are on loopback."""

import shutil

import pytest

# It adds the processes' logs to a failure's report.
from process.conftest import pytest_runtest_makereport  # noqa: F401

# isort: split
import harness
from rooted import skip_if_obstructed
from testbed import Testbed


def pytest_runtest_setup(item):
    if item.get_closest_marker("root"):
        skip_if_obstructed()


@pytest.fixture
def cluster(request, tmp_path):
    """A cluster with nothing started. Logs and histories are kept afterwards; data is not."""
    kind = Testbed if request.node.get_closest_marker("root") else harness.Cluster
    with kind(tmp_path) as cluster:
        yield cluster
    for path in tmp_path.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.suffix != ".log" and path.stat().st_size > 10_000_000:
            path.unlink()
