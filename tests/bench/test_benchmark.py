"""The benchmark against TandemQ alone: that it works, and that it notices a wrong delivery."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import harness
import pytest
from bench import drivers, floor, install, report, rocketmq_gap
from bench.drivers import Clients, RunError
from bench.systems import SYSTEMS
from bench.systems.tandemq import TandemQ
from bench.workloads import WORKLOADS

pytestmark = pytest.mark.xdist_group("bench")  # they share the drivers that the first one builds

RUN = Path(__file__).with_name("run")


def benchmark(*flags):
    return subprocess.run(
        [sys.executable, RUN, *map(str, flags)], capture_output=True, text=True, check=False
    )


def run_jms(system, workload, destination):
    with Clients(system).connected("jms", WORKLOADS[workload], destination) as run:
        return run(0.5)


def cell_of(system, client, workload, rates, **figures):
    runs = [
        {"messages_per_second": rate, "messages": rate, "seconds": 1, "cpu_seconds": 1, "peak_rss_bytes": [1]}
        | figures
        for rate in rates
    ]
    warm_up = {"seconds": 1, "settled": True}
    return {"system": system, "client": client, "workload": workload, "runs": runs, "warm_up": warm_up}


def with_floor(cell, rate):
    return cell | {"floor": [cell["runs"][0] | {"messages_per_second": rate}]}


def figures_of(cells, **more):
    systems = {name: {"title": kind.title, "syncs": kind.syncs} for name, kind in SYSTEMS.items()}
    workloads = {name: dataclasses.asdict(workload) for name, workload in WORKLOADS.items()}
    empty = {key: [] for key in ("first_warm_ups", "disk", "kill_gaps_ms", "rocketmq_gaps")}
    return report.figures(
        empty | {"cores": 2, "systems": systems, "workloads": workloads, "cells": cells} | more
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
    for cell in results["cells"]:
        assert cell["floor"][0]["messages"] > 0
        assert len(cell["warm_up"]["rates"]) >= 3
        if cell["client"] != "native":
            assert cell["runs"][0]["driver_busiest_thread_seconds"] >= 0
    assert len(results["kill_gaps_ms"]) == 1

    text = page.read_text()
    assert text.startswith(f"above\n{report.BEGIN}\n") and text.endswith(f"\n{report.END}\nbelow\n")
    assert "stale" not in text and "(page.svg)" in text
    assert (
        f"| transactions of 100 | JMS | {report.number(report.rate(cells['jms', 'transactions'][0]))} |"
        in text
    )
    assert {"TandemQ, AMQP", "the floor"} <= set(
        ElementTree.parse(tmp_path / "page.svg").getroot().itertext()
    )


def test_rocketmq_producers_that_poll_often_resume_soon_after_a_kill(tmp_path):
    with harness.Cluster(tmp_path) as cluster:
        rows = rocketmq_gap.measure(cluster, "5.3.3", polls_ms=[500])
    assert [(row["groups"], len(row["gaps_ms"])) for row in rows] == [(1, 5), (2, 5)]
    assert all(0 < gap < 15_000 for row in rows for gap in row["gaps_ms"])
    assert "| 5.3.3 | 2 | 500 |" in figures_of([], rocketmq_gaps=rows)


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
        run_jms(system, "pipelined", "shared")


def test_a_message_that_arrives_twice_fails_the_run(system):
    with pytest.raises(RunError, match=r"message \d+ arrived twice"):
        run_jms(system, "single", "one,other")


def test_a_foreign_body_fails_the_run(system):
    system.cluster.send([b"x" * WORKLOADS["single"].size], "--bytes", queue="used")
    with pytest.raises(RunError, match="arrived damaged"):
        run_jms(system, "single", "used")


def test_a_pair_that_has_failed_over_is_not_whole(system):
    assert system.is_whole()
    system.cluster.fail_over()
    assert not system.is_whole()


def test_a_later_run_on_the_same_connections_counts_only_its_own_messages(system):
    workload = dataclasses.replace(WORKLOADS["latency"], producers=3, rate=100)
    with Clients(system).connected("amqp", workload) as run:
        assert all(0 < run(0.5)["messages"] <= 50 for _ in range(3))


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_floor_completes_at_least_a_window_of_each_workload(tmp_path, name):
    workload = WORKLOADS[name]
    with harness.Cluster(tmp_path) as cluster:
        run = floor.run(cluster, "jms", workload, 0.05)
    assert run["messages"] >= (50 if workload.rate else workload.producers * drivers.window("jms", workload))
    assert run["cpu_seconds"] > 0
    assert ("confirm_latency_ms" in run) == bool(workload.rate)


@pytest.mark.parametrize(
    ("folder", "size", "complaint"), [("missing", "1", "cannot open a journal"), (".", "0", "Usage")]
)
def test_the_floor_refuses_what_it_cannot_measure(tmp_path, folder, size, complaint):
    command = [install.floor(), tmp_path / folder, size, "1", "1", "0", "1"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode > 0 and complaint in done.stderr


@pytest.mark.parametrize(
    ("rates", "compiling", "steps", "settled"),
    [
        ([10, 20, 30, 30, 29, 99], 0, 5, True),
        ([10, 20, 30, 40, 50, 60, 70], 0, 6, False),
        ([10] * 7, 0.5, 6, False),
    ],
)
def test_a_warm_up_lasts_while_the_rate_rises_or_a_jvm_compiles(rates, compiling, steps, settled):
    runs = ({"messages_per_second": rate, "seconds": 1, "compiler_cpu_seconds": compiling} for rate in rates)
    warm_up = drivers.warm_up(lambda _: next(runs), 1, 6)
    assert (warm_up["rates"], warm_up["settled"]) == (rates[:steps], settled)


@pytest.mark.parametrize(
    ("peer", "floor_rate", "cpu_seconds", "busiest", "verdict"),
    [
        (150, 100, 2, 1, "met"),
        (200, 399, 2, 1, "twice the peer is above the floor"),
        (200, 400, 1.6, 0.1, "the client is the limit"),
        (200, 400, 1, 0.8, "the client is the limit"),
        (200, 400, 1, 0.7, "no"),
    ],
)
def test_the_verdict_is_against_the_fastest_peer_of_the_same_client(
    peer, floor_rate, cpu_seconds, busiest, verdict
):
    client = {"driver_cpu_seconds": cpu_seconds, "driver_busiest_thread_seconds": busiest}
    cells = [
        with_floor(cell_of("tandemq", "amqp", "pipelined", [10, 300, 9000], **client), floor_rate),
        cell_of("rabbitmq", "amqp", "pipelined", [90, 100, 500]),
        cell_of("rabbitmq-classic", "amqp", "pipelined", [peer]),
        cell_of("artemis", "jms", "pipelined", [5000]),
    ]
    row = figures_of(cells).splitlines()[2]
    assert row.startswith(
        f"| pipelined | AMQP | 300 | RabbitMQ, classic (no sync): {peer} | {300 / peer:.2f} |"
    )
    assert row.endswith(f"| {verdict} |")


def test_the_native_goal_is_higher_with_one_in_flight():
    text = figures_of(
        [with_floor(cell_of("tandemq", "native", name, [800]), 1000) for name in ("single", "pipelined")]
    )
    assert "| 1 in flight | 800 | 1,000 | 0.800 | 0.9 | no |" in text
    assert "| pipelined | 800 | 1,000 | 0.800 | 0.75 | yes |" in text


@pytest.mark.parametrize(("p99", "outcome"), [(2, "yes"), (2.5, "no")])
def test_latency_is_judged_only_against_peers_that_sync(p99, outcome):
    cells = [
        cell_of(system, client, "latency", [1000], confirm_latency_ms={"p50": 1, "p99": ms, "p99.9": 9})
        for system, client, ms in [
            ("tandemq", "native", p99),
            ("nats", "nats", 1),
            ("artemis", "jms", 2),
            ("rabbitmq", "amqp", 3),
        ]
    ]
    assert figures_of(cells).splitlines()[2].endswith(f"| {outcome} |")
