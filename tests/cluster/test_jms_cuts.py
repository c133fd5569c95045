"""Debian's JMS client through broken connections."""

import jms_cuts


def test_nothing_is_lost_committed_twice_or_dead_lettered(cluster):
    jms_cuts.check(cluster)
