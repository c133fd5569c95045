"""A seeded schedule of faults against a cluster under load, and the verdict on what its clients saw."""

import bisect
import contextlib
import random
import re
import time
from collections import Counter

import checker
import web
from footprint import Footprint
from harness import wait_until
from history import Transaction
from modes import Pair
from volume import MIB
from workload import JMS_CLIENTS, LISTING_CLIENTS, Workload, fill_duplicate_window

# Short time-outs keep each fault short. Small limits bring checkpoints, paging and snapshots into every run.
BROKER_FLAGS = (
    *("--slave-timeout", "250ms", "--master-timeout", "400ms"),
    *("--memory-limit", "1MiB", "--segment-size", "256KiB", "--journal-retain", "1MiB"),
    *("--disk-reserve", "16MiB"),
)
SALVAGED = re.compile(r"salvaged fire-and-forget sends: the master has stored (\d+)")
NAMESERVER_VOLUME = 16 * MIB
ASK_STATUS_AFTER = 2e9  # nanoseconds without service
REFUSALS_MAX = 3
REFUSING_KINDS = ("fill-disk",)  # the sender is told, though it may not listen
SPLITTING_KINDS = ("freeze", "isolate", "cut-pair", "cut-one-way")
VIOLATIONS_SHOWN = 10  # of each kind


def schedule(kinds, count, seed):
    """Rounds in which each kind comes once."""
    chooser = random.Random(seed)
    rounds = -(-count // len(kinds))
    return [kind for _ in range(rounds) for kind in chooser.sample(kinds, len(kinds))][:count]


class FaultRun:
    """The seed fixes the faults and their victims' roles. It cannot fix how processes are scheduled."""

    LONGEST_PAUSE = 0.6

    def __init__(self, testbed, seed, mode=Pair, is_soak=False):
        self.testbed = testbed
        self.random = random.Random(seed)
        self.faults = []  # descriptions
        self.remarks = Counter()
        self._started = []
        for name in ("ns1", "ns2", "ns3"):
            testbed.add_volume(name, NAMESERVER_VOLUME)
        self.mode = mode(testbed, BROKER_FLAGS)
        testbed.wait_for_pair()
        if is_soak:
            fill_duplicate_window(testbed)
        self.workload = Workload(testbed, seed)
        self.footprint = Footprint(testbed)
        self._judged_until = time.monotonic_ns()

    def inflict(self, kinds):
        """Raises if service does not return after one of the faults."""
        pair = self._wait_for_recovery()
        for kind in kinds:
            self._started.append(time.monotonic_ns())
            self.faults.append(f"fault {len(self._started)}: {kind}")
            try:
                deaths = self._count_deaths()
                self.mode.kinds[kind](self, *pair)
                if kind in SPLITTING_KINDS:
                    self.workload.history.splits.append((self._started[-1], time.monotonic_ns()))
                pair = self._wait_for_recovery()
                self._judge_fired(may_lose=self._count_deaths() > deaths or kind in REFUSING_KINDS)
                self._count_passed_on(pair[1])
                self.footprint.sample()
            finally:
                seconds = (time.monotonic_ns() - self._started[-1]) / 1e9
                clock = time.strftime("%H:%M:%S", time.gmtime())
                print(f"{clock} {self.faults[-1]} ({seconds:.1f} s)")
        self.workload.stop()
        self.workload.drain()

    def _wait_for_recovery(self):
        self.wait_for_service()
        return self.testbed.wait_for_pair()

    def _count_deaths(self):
        return sum(process.killed for process in self.testbed.processes if "--group" in process.command)

    def _judge_fired(self, may_lose):
        """Unless a broker has died, all fire-and-forget sends since the last fault must come."""
        since, self._judged_until = self._judged_until, time.monotonic_ns()
        if may_lose:
            return

        def missing():
            return self.workload.missing_fired(since, self._judged_until)

        wait_until(lambda: not missing(), lambda: f"the fire-and-forget sends {missing()}")
        self.remarks["faults that lost no fire-and-forget send"] += 1

    def _count_passed_on(self, slave):
        with self.testbed.clients.entered(), contextlib.suppress(OSError, ValueError):
            self.remarks["connections through the slave"] += int(web.metric(slave, "connections_passed_on"))

    # What faults are made of.

    def choose(self, options, weights=None):
        """Returns one of the values, and adds its key to the fault's description."""
        [label] = self.random.choices(list(options), weights)
        self.faults[-1] += f", {label}"
        return options[label]

    def pause(self, longest):
        """The length of a fault is an input of the run; nothing is expected to happen within it."""
        time.sleep(self.random.uniform(0, longest))

    def endure(self, survivor=None):
        """Leaves the fault in place: until service is back in spite of it, or so briefly that the repair
        may meet a failover half way."""
        if self.choose({"held": True, "brief": False}):
            self.wait_for_service(unless_stale=survivor)
        else:
            self.pause(self.LONGEST_PAUSE)

    def wait_for_service(self, unless_stale=None):
        """Returns True once every steady client has got something new done.

        A busy machine can make the master drop its slave just before a fault takes the master away. That
        slave is right not to serve, and then this returns False.
        """
        since = time.monotonic_ns()

        def verdict():
            self._check_servers()
            if not self.workload.unserved_since(since):
                return "served"
            is_late = time.monotonic_ns() - since > ASK_STATUS_AFTER
            return "stale" if is_late and unless_stale and self._is_stale(unless_stale) else None

        def describe():
            return f"service to {self.workload.unserved_since(since)}; the status is {self.testbed.status()}"

        if wait_until(verdict, describe) == "served":
            return True
        self._remark("the surviving broker was stale")
        return False

    def operate(self, *words):
        """Runs an operator's command. One that meets a change of roles is refused, and is given again."""
        for _ in range(REFUSALS_MAX):
            self.testbed.wait_for_pair()
            process = self.testbed.run(*words)
            if process.code == 0:
                return
            self._remark(f"{words[0]} was refused: {process.log.strip()}")
        process.succeed()

    def _remark(self, text):
        self.remarks[text] += 1
        self.faults[-1] += f" [{text}]"

    def _is_stale(self, broker):
        groups = (self.testbed.status() or {"groups": []})["groups"]
        return any((b["name"], b["state"]) == (broker.name, "stale") for g in groups for b in g["brokers"])

    def _check_servers(self):
        for server in (*self.testbed.brokers.values(), *self.testbed.nameservers):
            process = server.process
            assert process.running or process.killed or process.code == 0, (
                f"{server.name} exited {process.code}: {process.log[-2000:]}"
            )

    # The verdict.

    def broker_logs(self):
        """Each broker's log, over all of its lives."""
        processes = self.testbed.processes
        return {
            name: "".join(process.log for process in processes if process.command == broker.process.command)
            for name, broker in self.testbed.brokers.items()
        }

    def violations(self):
        """One line each, for the first few of every kind."""
        self.workload.read()
        lines, counts = [], Counter()
        found = checker.check(self.workload.history, self.broker_logs(), self.workload.is_drained)
        found += checker.dead_letters(self.workload.dead_letters)
        for kind, when, text in found:
            counts[kind] += 1
            index = 0 if when is None else bisect.bisect(self._started, when)
            if counts[kind] <= VIOLATIONS_SHOWN:
                lines.append(f"{kind}: {text}" + (f" (near {self.faults[index - 1]})" if index else ""))
        more = [f"{kind}: {count} in all" for kind, count in counts.items() if count > VIOLATIONS_SHOWN]
        return lines + more

    def totals(self):
        """What the run has exercised."""
        history, logs = self.workload.history, self.broker_logs().values()
        totals = Counter(faults=len(self.faults))
        totals["epochs"] = sum(len(checker.served_epochs(log)) for log in logs)
        totals["snapshots"] = sum(log.count("installed a snapshot") for log in logs)
        totals["cut journal tails"] = sum(log.count("unconfirmed batches") for log in logs)
        totals["salvaged sends"] = sum(int(count) for log in logs for count in SALVAGED.findall(log))
        for operation in history.operations:
            if isinstance(operation, Transaction):
                totals[f"transactions {operation.outcome}"] += 1
            if operation.client in (*JMS_CLIENTS, *LISTING_CLIENTS, "streamer"):
                totals[f"operations of {operation.client} {operation.outcome}"] += 1
        for message in history.messages.values():
            if message.operation is not None:
                totals[f"sends {message.operation.outcome}"] += 1
            totals["repeated deliveries"] += len(message.receipts[1:])
        return totals + self.remarks
