"""The parts of tests/bench/failover."""
