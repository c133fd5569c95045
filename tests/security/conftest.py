"""Users, TLS and the cluster secret."""

import pytest

pytest.register_assert_rewrite("harness", "raw", "web", "rabbit", "secured")

import harness  # noqa: E402
from process.conftest import cluster, pytest_runtest_makereport  # noqa: E402, F401
from secured import Authority, Site  # noqa: E402


@pytest.fixture
def site(cluster):  # noqa: F811
    """A cluster with credentials, and nothing started."""
    return Site(cluster)


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "authority")


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    with harness.Cluster(tmp_path_factory.mktemp("site")) as shared:
        yield Site(shared)
