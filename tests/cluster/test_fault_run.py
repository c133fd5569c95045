"""The quick share of the fault run; tests/cluster/run makes long ones."""

import pytest
from fault_run import FaultRun, schedule
from faults import KINDS
from workload import JMS_COMPETITORS, LISTING_CLIENTS

SEED = 1


@pytest.mark.root
def test_each_kind_of_fault_breaks_no_promise(cluster):
    run = FaultRun(cluster, SEED)
    run.inflict(schedule(list(KINDS), len(KINDS), SEED))
    violations = run.violations()
    assert not violations, "\n".join(violations)
    totals = run.totals()
    print(dict(totals))
    for what in ("sends ok", "transactions ok", "transactions failed", "repeated deliveries", "snapshots"):
        assert totals[what] > 0, f"the run had no {what}"
    for what in ("sends fired", "faults that lost no fire-and-forget send", "connections through the slave"):
        assert totals[what] > 0, f"the run had no {what}"
    for client in ("jms-producer", "streamer", *JMS_COMPETITORS, *LISTING_CLIENTS):
        assert totals[f"operations of {client} ok"] > 0


@pytest.mark.root
def test_the_run_notices_when_confirmed_messages_are_really_lost(cluster):
    run = FaultRun(cluster, SEED)
    master, slave = cluster.wait_for_pair()
    slave.kill()
    run.wait_for_service()
    run.workload.stop()
    master.kill()
    cluster.wait_for_broker(slave.start(), state="stale")
    cluster.run("force-master", "--name", slave.name, "--yes").succeed()
    run.workload.drain()
    assert any(line.startswith("lost: ") for line in run.violations())


def test_a_schedule_depends_on_its_seed_alone_and_has_every_kind():
    kinds = list(KINDS)
    assert schedule(kinds, 100, 7) == schedule(kinds, 100, 7) != schedule(kinds, 100, 8)
    assert len(schedule(kinds, 100, 7)) == 100
    assert sorted(schedule(kinds, len(kinds), 7)) == sorted(kinds)
