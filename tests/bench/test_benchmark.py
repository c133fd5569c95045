"""The benchmark against TandemQ alone: that it works, and that it notices a wrong delivery."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import harness
import pytest
from bench import report, rocketmq_gap
from bench.drivers import Clients, RunError
from bench.systems.tandemq import TandemQ
from bench.workloads import WORKLOADS

pytestmark = pytest.mark.xdist_group("bench")  # they share the drivers that the first one builds

RUN = Path(__file__).with_name("run")


def benchmark(*flags):
    return subprocess.run(
        [sys.executable, RUN, *map(str, flags)], capture_output=True, text=True, check=False
    )


@pytest.fixture
def system(tmp_path):
    with harness.Cluster(tmp_path) as cluster:
        system = TandemQ()
        system.start(cluster)
        yield system


def test_a_run_measures_each_client_and_rewrites_only_the_marked_section(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"above\n{report.BEGIN}\nstale\n{report.END}\nbelow\n")
    done = benchmark(
        *("--systems", "tandemq", "--workloads", "transactions", "fanout", "latency", "kill"),
        *("--seconds", 0.6, "--runs", 1, "--kills", 1, "--rate", 200),
        *("--json", tmp_path / "results.json", "--write", page),
    )
    assert done.returncode == 0, done.stderr

    results = json.loads((tmp_path / "results.json").read_text())
    cells = {(cell["client"], cell["workload"]): cell["runs"] for cell in results["cells"]}
    shared = {(client, workload) for client in TandemQ.clients for workload in ("fanout", "latency")}
    assert cells.keys() == shared | {("jms", "transactions")}
    for (_, workload), [run] in cells.items():
        assert run["messages"] > 0
        assert len(run["peak_rss_bytes"]) == 5
        if workload == "latency":
            assert run["messages"] <= 120
            assert 0 < run["delivery_latency_ms"]["p50"] <= run["delivery_latency_ms"]["p99.9"]
    assert len(results["kill_gaps_ms"]) == 1

    text = page.read_text()
    assert text.startswith(f"above\n{report.BEGIN}\n") and text.endswith(f"\n{report.END}\nbelow\n")
    assert "stale" not in text and "(page.svg)" in text
    assert f"| TandemQ, JMS | {report.number(report.rate(cells['jms', 'transactions'][0]))} |" in text
    assert "TandemQ, AMQP" in ElementTree.parse(tmp_path / "page.svg").getroot().itertext()


def test_rocketmq_producers_that_poll_often_resume_soon_after_a_kill(tmp_path):
    with harness.Cluster(tmp_path) as cluster:
        rows = rocketmq_gap.measure(cluster, "5.3.3", polls_ms=[500])
    assert [(row["groups"], len(row["gaps_ms"])) for row in rows] == [(1, 5), (2, 5)]
    assert all(0 < gap < 15_000 for row in rows for gap in row["gaps_ms"])
    assert "| 5.3.3 | 2 | 500 |" in report.figures(
        {"rocketmq_gaps": rows, "cells": [], "workloads": {}, "disk": [], "kill_gaps_ms": []}
    )


def test_a_page_without_marks_is_refused_before_anything_runs(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("prose\n")
    done = benchmark("--systems", "tandemq", "--write", page)
    assert done.returncode == 2
    assert "has no section" in done.stderr


def test_a_folder_is_refused_as_the_file_for_the_results(tmp_path):
    done = benchmark("--systems", "tandemq", "--json", tmp_path)
    assert done.returncode == 2
    assert "is a folder" in done.stderr


def test_a_missing_folder_for_the_data_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    done = benchmark("--systems", "tandemq", "--workloads", "kill")
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and "set TMPDIR" in done.stderr


def test_a_message_that_another_consumer_takes_fails_the_run(system):
    rival = system.cluster.spawn("receive", "queue:shared", "--count", 2, "--prefetch", 1)
    system.cluster.send([b"proof that it is subscribed"], queue="shared")
    rival.wait_for_lines(1)
    with pytest.raises(RunError, match=r"message \d+ never arrived"):
        Clients(system).run("jms", WORKLOADS["pipelined"], 0.5, "shared")


def test_a_message_that_arrives_twice_fails_the_run(system):
    with pytest.raises(RunError, match=r"message \d+ arrived twice"):
        Clients(system).run("jms", WORKLOADS["single"], 0.5, "one,other")


def test_a_foreign_body_fails_the_run(system):
    system.cluster.send([b"x" * WORKLOADS["single"].size], "--bytes", queue="used")
    with pytest.raises(RunError, match="arrived damaged"):
        Clients(system).run("jms", WORKLOADS["single"], 0.5, "used")


def test_a_pair_that_has_failed_over_is_not_whole(system):
    assert system.is_whole()
    system.cluster.fail_over()
    assert not system.is_whole()


def test_goals_divide_medians_and_leave_out_what_was_not_measured():
    def cell(system, rates, cpu_seconds):
        runs = [{"messages_per_second": r, "messages": 1000, "cpu_seconds": cpu_seconds} for r in rates]
        return {"system": system, "client": "amqp", "workload": "pipelined", "runs": runs}

    cells = [cell("tandemq", [10, 300, 9000], 1), cell("rabbitmq", [90, 100, 500], 15)]
    found = report.goals({"cells": cells, "kill_gaps_ms": [20, 50, 110]})
    assert [goal[1:] for goal in found] == [
        ("at least 4", 3, False),
        ("at least 12", pytest.approx(15), True),
        ("under 50", 50, False),
    ]
