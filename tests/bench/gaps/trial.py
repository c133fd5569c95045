"""One system, one fault, and all the clients at once."""

import contextlib
import json
import sys
import time
from pathlib import Path

import harness
from bench.gaps import clients
from bench.gaps.clients import CLIENTS, SIDES, queue_of
from bench.gaps.ledger import Ledger

FAULTS = {"kill": "`kill -9`", "freeze": "frozen", "cut": "cut off", "restart": "rolling restart"}
PROBE = "probe"  # the queue that the probe both feeds and reads

WARM_UP_SECONDS = 3
SHORTEST_FAULT_SECONDS = 6
LONGEST_FAULT_SECONDS = 20
AFTERMATH_SECONDS = 5
RECOVERY_SECONDS = 20
STRAGGLER_SECONDS = 10
POLL_SECONDS = 0.25


class Trial:
    def __init__(self, segment, system, names):
        self._segment, self._system, self._names = segment, system, names
        queues = [queue_of(name, side) for name in names for side in SIDES]
        streams = [queue_of(n, side) for n in names for side in SIDES if CLIENTS[n].protocol == "rocketmq"]
        self._ledger = Ledger([PROBE, *queues])
        system.start(segment, [queue for queue in (PROBE, *queues) if queue not in streams], streams)
        self._start_probe(streams)
        machine = segment.add_machine()
        for label, command in clients.commands(names, segment.folder):
            process = segment.launch([*machine.prefix, *command], label, env=clients.environment(system))
            self._ledger.follow(process)

    def run(self, fault):
        self._wait_for_flow()
        time.sleep(WARM_UP_SECONDS)
        self._wait_for_flow()
        machine, process = self._system.master()
        start = time.monotonic()
        healed = self._inflict(fault, machine, process)
        time.sleep(AFTERMATH_SECONDS)
        self._allow(RECOVERY_SECONDS, self._all_flow)
        end = time.monotonic()
        self._allow(STRAGGLER_SECONDS, lambda: self._ledger.is_complete(start - 1, end))
        figures = {queue: h.figures(start, healed, end) for queue, h in self._ledger.histories.items()}
        return {
            "healed_after": healed and round(healed - start, 3),
            "probe": figures[PROBE],
            "clients": {n: {side: figures[queue_of(n, side)] for side in SIDES} for n in self._names},
        }

    def _inflict(self, fault, machine, process):
        """Returns when it was healed, if it was."""
        if fault == "restart":
            self._system.restart_in_turn()
            return None
        switch = self._segment.switch
        begin, heal = {
            "kill": (process.kill, None),
            "freeze": (process.freeze, process.thaw),
            "cut": (lambda: switch.cut_off(machine), lambda: switch.connect(machine)),
        }[fault]
        begin()
        time.sleep(SHORTEST_FAULT_SECONDS if heal else 1)
        self._allow(LONGEST_FAULT_SECONDS - SHORTEST_FAULT_SECONDS, self._all_flow)
        if heal is None:
            return None
        healed = time.monotonic()
        heal()
        return healed

    def _start_probe(self, streams):
        plan = {
            "hosts": [machine.host for machine in self._system.machines],
            "fed": [PROBE, *(queue_of(name, "consumer") for name in self._names)],
            "read": [PROBE, *(queue_of(name, "producer") for name in self._names)],
            "streams": streams,
            "command": [harness.binary("tandemq"), *self._segment.addresses],
            "marks_repeats": self._system.marks_repeats,
            "period_ms": clients.PERIOD_MS,
        }
        command = [sys.executable, Path(__file__).with_name("probe.py"), json.dumps(plan)]
        self._ledger.follow(self._segment.launch([*self._segment.observer.prefix, *command], "probe"))

    def _all_flow(self):
        return not self._ledger.stalled(time.monotonic())

    def _wait_for_flow(self):
        harness.wait_until(
            self._all_flow,
            lambda: f"messages to flow through {self._ledger.stalled(time.monotonic())}",
            longest_period=POLL_SECONDS,
        )

    def _allow(self, seconds, condition):
        with contextlib.suppress(TimeoutError):
            harness.wait_until(condition, "", seconds, POLL_SECONDS)
