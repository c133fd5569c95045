"""Runs floor.c in the shape of a workload."""

import json
import os
import time

from bench import drivers, install, usage

IDLE_CORES = 0.1
IDLE_STEP_SECONDS = 0.2
IDLE_STEPS_MAX = 25


def await_idle(processes):
    """What brokers still do for an earlier load would lower the floor, and so flatter them."""
    for _ in range(IDLE_STEPS_MAX):
        before = sum(map(usage.cpu_seconds, processes))
        time.sleep(IDLE_STEP_SECONDS)
        if sum(map(usage.cpu_seconds, processes)) - before <= IDLE_CORES * IDLE_STEP_SECONDS:
            break
    os.sync()


def run(cluster, client, workload, seconds):
    """All producers become one window, as wide as `client` would have theirs together."""
    window = workload.producers * drivers.window(client, workload)
    shape = [workload.size, window, workload.subscribers, workload.rate, max(round(seconds * 1000), 1)]
    process = cluster.launch([install.floor(), cluster.folder, *shape], "floor")
    process.popen.wait(seconds + drivers.ANSWER_SECONDS)
    if process.code != 0:
        raise drivers.RunError(process.log)
    return json.loads(process.output)
