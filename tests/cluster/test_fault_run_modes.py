"""Short fault runs with etcd, PostgreSQL and a shared store."""

import pytest
from fault_run import FaultRun
from modes import MODES

SEED = 1


@pytest.mark.root
@pytest.mark.parametrize(
    ("mode", "kinds"),
    [
        ("etcd", "kill freeze isolate restart-etcd-leader freeze-etcd-leader"),
        ("postgresql", "kill freeze isolate restart-database wipe-both"),
        ("shared-store", "kill terminate kill-both"),
    ],
)
def test_the_other_modes_break_no_promise(cluster, mode, kinds):
    run = FaultRun(cluster, SEED, MODES[mode])
    run.inflict(kinds.split())
    violations = run.violations()
    assert not violations, "\n".join(violations)
    assert run.totals()["epochs"] > 1
