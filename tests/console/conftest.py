import pytest

pytest.register_assert_rewrite("harness", "raw", "web")

from process.conftest import cluster, lone, pair, pytest_runtest_makereport  # noqa: E402, F401
