"""For tests that need root."""

import os

import pytest
from system import obstacle


def skip_if_obstructed():
    """With TANDEMQ_REQUIRE_ROOT=1 the test fails instead."""
    if obstacle():
        if os.environ.get("TANDEMQ_REQUIRE_ROOT") == "1":
            pytest.fail(f"TANDEMQ_REQUIRE_ROOT is set, and this test cannot run: {obstacle()}", False)
        pytest.skip(obstacle())
