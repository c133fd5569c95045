"""The 6.x client through broken connections."""

import jms_clients
import jms_cuts
import maven


def test_nothing_is_lost_committed_twice_or_dead_lettered(cluster):
    jms_cuts.check(cluster, maven.for_jakarta("jakarta-workload", jms_clients.SOURCES))
