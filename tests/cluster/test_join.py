"""An empty slave joins a master that is under load."""

import json
import re
import signal
import threading
from pathlib import Path

from harness import REPLICATION_PORT, binary
from relay import Relay
from scenario import bulky
from volume import MIB

MEMORY_LIMIT = 8 * MIB
OVERHEAD = 56 * MIB  # code, RocksDB's cache and I/O buffers; with the limit, still less than the backlog
DETOUR_PORT = REPLICATION_PORT + 1


def test_an_empty_slave_copies_a_backlog_ten_times_memory_while_the_master_serves(cluster):
    flags = ["--memory-limit", MEMORY_LIMIT, "--segment-size", "4MiB", "--journal-retain", "16MiB"]
    flags += ["--register-interval", "100ms"]
    cluster.start_nameservers()
    master = cluster.add_broker("a", *flags, "--advertise-replication-port", DETOUR_PORT).start()
    lines = bulky(10 * MEMORY_LIMIT // 4000 + 1, size=4000)
    cluster.send(lines)
    load = cluster.spawn("bench", "--json", "--duration", "2min", "--in-flight", 8)

    # The link is slow until the test has seen the copy under way.
    seen = threading.Event()
    with Relay(
        (master.host, DETOUR_PORT), (master.host, REPLICATION_PORT), lambda *_: seen.wait(0.1) or True
    ):
        slave = cluster.add_broker("b", *flags).start()
        cluster.wait_for_group(
            lambda group: any(re.search(r"[1-9]\d* of about \d+ MiB", b["detail"]) for b in group["brokers"]),
            "the copy's progress",
        )
        cluster.send([b"confirmed during the copy"])
        assert "installed a snapshot" not in slave.process.log
        seen.set()
        assert cluster.wait_for_pair() == (master, slave)
        load.signal(signal.SIGINT)
        assert json.loads(load.succeed().output)["messages"] > 0
        if b"__asan_init" not in Path(binary("tandemq-broker")).read_bytes():
            assert master.process.peak_memory() < MEMORY_LIMIT + OVERHEAD
            assert slave.process.peak_memory() < MEMORY_LIMIT + OVERHEAD
        master.kill()
    cluster.expect_exactly([*lines, b"confirmed during the copy"])
