"""What a connection is told of its broker, its channels' numbers, its secret and its silence."""

import time

import pytest
from amqp_wire import Wire, method, short, sized
from harness import binary
from rabbit import Rabbit
from test_library import tool

OPEN_OK, CONNECTION_CLOSE, SECRET_OK = (20, 11), (10, 50), (10, 71)


def test_the_version_is_that_of_the_rabbitmq_that_is_followed(rabbit, differs):
    about = rabbit.connection._impl.server_properties
    assert about["version"].startswith("4.2.")
    ours = tool(binary("tandemq-broker"), "--version").split()[-1]
    assert about.get("tandemq_version") == differs(ours, None)


def test_channel_max_limits_how_many_are_open_and_not_their_numbers(amqp_host):
    with Wire(amqp_host) as wire:
        answers = [wire.call(method(number, 20, 10, b"\0")) for number in range(65535, 5000, -6000)]
    assert answers == [OPEN_OK] * 10 + [CONNECTION_CLOSE]


def update_secret(wire, secret):
    return wire.call(method(0, 10, 70, sized(secret) + short("it is time")))


def test_a_secret_can_be_updated(amqp_host):
    with Wire(amqp_host) as wire:
        assert update_secret(wire, b"guest") == SECRET_OK
        assert wire.call(method(1, 20, 10, b"\0")) == OPEN_OK


def test_a_new_secret_must_be_the_users_password(cluster):
    (cluster.folder / "password").write_text("a long password")
    broker = cluster.add_broker("lone", "--admin-password-file", cluster.folder / "password").start()
    broker.process.wait_for_log("serving")
    with Wire(broker.host, login=b"\0admin\0a long password") as wire:
        assert update_secret(wire, b"a long password") == SECRET_OK
        assert update_secret(wire, b"another one") == CONNECTION_CLOSE


def test_a_silent_client_goes_after_three_heartbeats_whatever_the_time_out(cluster):
    broker = cluster.start_lone("--client-timeout", "1h")
    began = time.monotonic()
    with Wire(broker.host, heartbeat=1) as wire:
        assert list(iter(wire.read, None)) in ([], [CONNECTION_CLOSE])
    assert time.monotonic() - began > 2.5
    broker.process.wait_for_log("it is silent")


@pytest.mark.only_tandemq  # in RabbitMQ the two race
def test_a_deletion_is_answered_before_the_channels_own_consumer_is_cancelled(amqp_host, name):
    queue = b"\0\0" + short(name)
    with Wire(amqp_host) as wire:
        wire.call(method(1, 20, 10, b"\0"))
        wire.call(method(1, 50, 10, queue + b"\0" + sized(b"")))
        wire.call(method(1, 60, 20, queue + short("tag") + b"\0" + sized(b"")))
        assert [wire.call(method(1, 50, 40, queue + b"\0")), wire.read()] == [(50, 41), (60, 30)]


def test_a_passive_declaration_keeps_a_queue_from_expiring(amqp_host, rabbit, name):
    """Its neighbours, which are declared one after the other and left alone, measure the time."""
    rabbit.queue(name, {"x-expires": 1500})
    with Rabbit(amqp_host) as watcher:
        for clock in (name + letter for letter in "abc"):
            watcher.queue_with_witness(clock, {"x-expires": 1000})
            rabbit.wait(lambda: rabbit.count(name) == 0 and watcher.is_gone(clock), "an expiry")  # noqa: B023
    assert rabbit.count(name) == 0
