"""`tandemq bench` with several clients, and at a fixed rate."""

import json
import re
import signal

import pytest
from harness import wait_until


def bench(cluster, *flags):
    return json.loads(cluster.run("bench", "--json", *flags).succeed().output)


def test_producers_share_a_count_that_does_not_divide_evenly(cluster, lone):
    result = bench(cluster, "--count", 100, "--producers", 7, "--in-flight", 1)
    assert (result["messages"], result["producers"], result["in_flight"]) == (100, 7, 1)
    assert result["rate"] is None
    assert result["delivery_latency_ms"] is None
    cluster.expect_exactly([], queue="tandemq.bench")


def test_the_window_is_bounded_over_all_producers(cluster, lone):
    result = bench(cluster, "--count", 2, "--producers", 4, "--size", "1MiB")
    assert (result["messages"], result["in_flight"]) == (2, 64)


def test_subscribers_each_get_every_message_and_leave_no_subscription(cluster, lone):
    process = cluster.run("bench", "--count", 200, "--subscribers", 3, "--producers", 2).succeed()
    assert re.match(rb"200 messages .* each of 2 producers: .* each of 3 subscribers\n", process.output)
    for name in "123":
        assert cluster.run("unsubscribe", "--durable", name, "--client-id", "tandemq.bench").code == 1


def test_a_killed_bench_leaves_its_durable_subscriptions_to_the_next(cluster, lone):
    killed = cluster.spawn("bench", "--subscribers", 2, "--rate", 100, "--duration", "1min")
    killed.wait_for_log(r"[1-9]\d* received")
    killed.kill()
    unsubscribe = ("unsubscribe", "--durable", 2, "--client-id", "tandemq.bench")
    wait_until(lambda: cluster.run(*unsubscribe).code == 0, "the subscription to be free")
    assert bench(cluster, "--subscribers", 2, "--count", 50)["messages"] == 50


def test_a_bench_deletes_the_subscriptions_of_a_killed_one_that_had_more(cluster, lone):
    killed = cluster.spawn("bench", "--subscribers", 4, "--rate", 100, "--duration", "1min")
    killed.wait_for_log(r"[1-9]\d* received")
    killed.kill()
    assert bench(cluster, "--subscribers", 2, "--count", 50)["messages"] == 50
    for name in "1234":
        assert cluster.run("unsubscribe", "--durable", name, "--client-id", "tandemq.bench").code == 1


def test_a_rate_spaces_the_sends_of_all_producers(cluster, lone):
    result = bench(cluster, "--count", 51, "--rate", 100, "--producers", 3)
    assert (result["messages"], result["rate"]) == (51, 100)
    assert result["seconds"] >= 0.5
    for key in ("confirm_latency_ms", "delivery_latency_ms"):
        assert 0 < result[key]["p50"] <= result[key]["p99"] <= result[key]["p99.9"]


def test_a_stall_counts_against_the_sends_that_it_holds_up(cluster, lone):
    """All are due in the first 10 microseconds, so the median has waited for half of the others."""
    result = bench(cluster, "--count", 1000, "--rate", 100_000_000, "--in-flight", 1)
    unpaced = bench(cluster, "--count", 1000, "--in-flight", 1)
    for key in ("confirm_latency_ms", "delivery_latency_ms"):
        assert result[key]["p50"] > 10 * unpaced["confirm_latency_ms"]["p50"]


def test_subscribers_and_producers_go_on_across_a_kill(pair):
    flags = ("--duration", "5min", "--rate", 500, "--producers", 2, "--subscribers", 2)
    process = pair.spawn("bench", "--json", *flags)
    process.wait_for_log(r"[1-9]\d* received")
    pair.fail_over()
    reports = process.log.count("\n")
    wait_until(lambda: process.log.count("\n") > reports, "progress after the kill")
    process.signal(signal.SIGINT)
    assert json.loads(process.succeed().output)["messages"] > 0


def test_a_message_that_arrives_twice_fails_the_run(cluster, lone):
    process = cluster.run("bench", "queue:a,b", "--count", 100, "--producers", 2)
    assert process.code == 1
    assert re.search(r"message \d+ arrived where \d+ was due", process.log)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["queue:q", "--subscribers", 2], "need a topic"),
        (["--producers", 257], "at most 256"),
        (["--subscribers", 0], "at least 1"),
        (["--rate", 0], "at least 1"),
    ],
)
def test_a_mistake_is_refused_before_connecting(cluster, scripted, flags, expected):
    process = cluster.run("bench", *flags, target=scripted.target)
    assert expected in process.complaint()
    assert process.code == 2
