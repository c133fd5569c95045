"""Run with `/usr/bin/python3 -m pytest -n 2 tests/process`; TANDEMQ_BUILD names the build folder."""

import shutil

import pytest

pytest.register_assert_rewrite("harness", "raw", "web")

import harness  # noqa: E402
import raw  # noqa: E402

LOG_TAIL = 3000


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    cluster = item.funcargs.get("cluster")
    if report.failed and cluster is not None:
        for process in cluster.processes:
            if process.log:
                report.sections.append((process.log_path.name, process.log[-LOG_TAIL:]))


@pytest.fixture
def cluster(tmp_path):
    """A cluster with nothing started. Logs are kept afterwards; data folders and outputs are not."""
    with harness.Cluster(tmp_path) as cluster:
        yield cluster
    for path in tmp_path.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.suffix != ".log":
            path.unlink()


@pytest.fixture
def pair(cluster):
    """A cluster of three name servers and two brokers in sync, at default settings."""
    return cluster.start_pair()


@pytest.fixture
def lone(cluster):
    """A broker without name servers."""
    return cluster.start_lone()


@pytest.fixture
def scripted(cluster):
    """A broker that the test plays, and the flags that lead a client to it."""
    listener = raw.Listener(next(cluster.hosts))
    listener.target = ["--broker", listener.host]
    yield listener
    listener.close()
