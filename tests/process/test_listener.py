"""libtandemq's listeners, in the scenarios of library_listeners.c and in the example programs."""

import signal

import pytest
from harness import binary, wait_until
from test_library import Scenario


@pytest.mark.parametrize(
    "name",
    [
        "listeners_share_a_backlog",
        "listener_verdicts",
        "listener_verdicts_in_transactions",
        "listener_stops_gracefully",
        "listener_refusals",
    ],
)
def test_on_a_lone_broker(cluster, lone, name):
    Scenario(cluster, name).finish()


def test_a_message_whose_forward_is_refused_is_not_acknowledged(cluster):
    config = cluster.folder / "broker.conf"
    config.write_text("[queue small]\nmax-messages = 1\nwhen-full = refuse\n")
    cluster.start_lone("--config", config)
    Scenario(cluster, "listener_keeps_what_it_could_not_forward").finish()


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_stop_does_not_wait_for_ever_for_the_broker(cluster, lone, fault):
    scenario = Scenario(cluster, "listener_stops_without_a_master")
    scenario.wait_for_pause()
    getattr(lone, fault)()
    scenario.resume()
    scenario.finish()


def test_workers_start_again_after_their_clients_have_given_up(cluster, lone):
    scenario = Scenario(cluster, "listener_outlives_its_clients")
    scenario.wait_for_pause()
    lone.kill()
    scenario.resume()
    scenario.wait_for_pause()
    lone.start()
    cluster.send([b"1"])
    scenario.resume()
    scenario.finish()
    cluster.expect_exactly([])


def example(cluster, name, *words):
    return cluster.launch([binary(f"example-{name}"), cluster.target[1], *words], name)


def test_the_examples_make_one_invoice_of_each_order_through_failovers(pair):
    pipeline = example(pair, "pipeline")
    pair.send([b"no order"], queue="orders")
    orders = 20000
    for _ in range(3):
        sender = example(pair, "send", orders)
        wait_until(lambda: pair.browse("--count", 1, queue="invoices"), "an invoice")
        pair.fail_over()
        sender.succeed()
    worker = example(pair, "worker")
    worker.wait_for_lines(3 * orders)
    pipeline.succeed()
    worker.signal(signal.SIGTERM)
    expected = [b"invoice for order %d" % number for number in range(orders)] * 3
    assert sorted(worker.succeed().lines) == sorted(expected)
    pair.expect_exactly([], queue="orders")
    pair.expect_exactly([], queue="invoices")
    pair.expect_exactly([b"no order"], queue="ActiveMQ.DLQ")
