"""Takes one pair through a series of faults, with many cases side by side.

A case is a generator. It begins while the pair is healthy, and yields each stage that it wants to wait for.
A stage lasts until all of its cases have yielded again, or ended.
"""

import enum
import time
from concurrent.futures import ThreadPoolExecutor


class Stage(enum.Enum):
    HEALTHY = "the pair is in sync"
    KILLED = "the master has just been killed"
    REJOINED = "it is back, as a slave in sync"
    FROZEN = "the new master has just been frozen"
    NO_BROKER = "both brokers are dead"
    RESTORED = "the pair is in sync again"


class Story:
    """`master` and `slave` are as they last were in a healthy pair. `began` is the time of the stage."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.master = self.slave = self.began = None
        self._epoch = -1

    def play(self, cases):
        """Returns, by the keys of `cases`, what each has raised, or None."""
        waiting = dict.fromkeys(cases, Stage.HEALTHY)
        outcomes = {}
        with ThreadPoolExecutor(len(cases)) as threads:
            for stage in Stage:
                self._enter(stage)
                self.began = time.monotonic()
                steps = {
                    key: threads.submit(next, cases[key], None) for key in cases if waiting[key] is stage
                }
                for key, step in steps.items():
                    waiting[key] = None if step.exception() else step.result()
                    if waiting[key] is None:
                        outcomes[key] = step.exception()
        return outcomes

    def _enter(self, stage):
        match stage:
            case Stage.HEALTHY:
                self._wait_for_pair()
            case Stage.KILLED:
                self.master.kill()
            case Stage.REJOINED:
                self.cluster.wait_for_master(self._epoch)
                self.master.start()
                self._wait_for_pair()
            case Stage.FROZEN:
                self.master.freeze()
            case Stage.NO_BROKER:
                self.cluster.wait_for_master(self._epoch)
                self.master.kill()
                self.slave.kill()
            case Stage.RESTORED:
                self.master.start()
                self.slave.start()
                self._wait_for_pair()

    def _wait_for_pair(self):
        self.master, self.slave = self.cluster.wait_for_pair(self._epoch)
        self._epoch = self.cluster.epoch()
