"""The benchmark of costs: that it counts rightly, and that every case runs."""

import io
import json
import subprocess
import sys
from pathlib import Path

import harness
import pytest
from bench.cost_cases import flow

COSTS = Path(__file__).with_name("costs")


def costs(*flags):
    command = [sys.executable, COSTS, *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def names_in(table):
    return [row.split()[1] for row in table.splitlines()[2:]]


class Trickle(io.BytesIO):
    def __init__(self, data, step):
        super().__init__(data)
        self.step = step

    def readinto1(self, space):
        return self.readinto(space[: self.step])


@pytest.mark.parametrize("step", [1, 7, 8, 9, 5000])
def test_each_message_is_counted_once_wherever_the_reads_end(step):
    consumer = flow.Consumer(Trickle(b"".join(flow.bodies(16)), step))
    flow.drain(consumer, flow.BLOCK)
    with pytest.raises(AssertionError, match="hung up"):
        consumer.receive(flow.BLOCK + 1)


def test_an_unknown_case_is_refused():
    done = costs("--only", "nothing")
    assert done.returncode == 2 and "no case matches nothing" in done.stderr


@pytest.mark.xdist_group("bench")
def test_every_case_passes_a_trial():
    done = costs("--sizes", "trial")
    assert done.returncode == 0, done.stderr
    assert names_in(done.stdout) == names_in(costs("--list").stdout)


@pytest.mark.xdist_group("bench")
def test_two_builds_take_turns_and_the_first_is_watched(tmp_path):
    results = tmp_path / "results.json"
    flags = ["--beside", harness.BUILD, "--json", results, "--watch", f"touch {tmp_path}/{{case}}-{{master}}"]
    done = costs("--only", "amqp-16", "--sizes", "trial", "--runs", 2, *flags)
    assert done.returncode == 0, done.stderr
    assert "CPU ÷ beside" in done.stdout
    [result] = json.loads(results.read_text())
    assert len(result["runs"]) == len(result["beside"]) == len(list(tmp_path.glob("amqp-16-*"))) == 2
    assert all(run["master_us"] > 0 and run["slave_us"] > 0 for run in result["runs"])
