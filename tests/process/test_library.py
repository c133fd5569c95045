"""libtandemq from C. The scenarios are in library_scenarios.c; this file gives them servers and faults."""

import os
import re
import subprocess

import pytest
from harness import BUILD, SOURCE, binary, sanitizer_flags
from raw import native

LIBRARY = BUILD / "lib" / "libtandemq.so"


class Scenario:
    def __init__(self, cluster, name, target=None):
        self.process = cluster.launch([binary("library-scenarios"), name, *(target or cluster.target)], name)
        self.pauses = 0

    def wait_for_pause(self):
        self.pauses += 1
        self.process.wait_for_lines(self.pauses)

    def resume(self):
        self.process.write(b"\n")

    def finish(self):
        self.process.succeed()


def tool(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


@pytest.mark.parametrize(
    "name",
    [
        "bad_arguments",
        "properties",
        "settling",
        "callbacks",
        "transactions",
        "threads",
        "sends_while_its_prefetch_is_full",
        "unfitting_options",
        "attributes",
        "subscriptions",
        "browsing",
        "rejecting",
    ],
)
def test_on_a_lone_broker(cluster, name):
    cluster.start_lone("--max-message-size", "1MiB")
    Scenario(cluster, name).finish()


@pytest.mark.parametrize(
    "name", ["holds_through_a_failover", "transaction_through_a_failover", "semantics_through_a_failover"]
)
def test_with_a_failover_at_the_pause(pair, name):
    scenario = Scenario(pair, name)
    scenario.wait_for_pause()
    pair.fail_over()
    scenario.resume()
    scenario.finish()


def test_a_client_that_has_given_up_says_so_to_every_call(cluster, lone):
    scenario = Scenario(cluster, "gives_up")
    scenario.wait_for_pause()
    lone.kill()
    scenario.resume()
    scenario.finish()


def test_sending_goes_on_once_a_refusal_has_been_reported(cluster, scripted):
    scenario = Scenario(cluster, "refusals", scripted.target)
    peer = scripted.welcome()
    peer.expect(native.Send, sequence=1, refused=0)
    peer.write(native.Refuse(sequence=1, code=native.DISK_FULL, text="no room"))
    peer.expect(native.Send, sequence=2, refused=1)
    peer.write(native.Refuse(sequence=2, code=1234, text="a code from the future"))
    peer.expect(native.Send, sequence=3, refused=2)
    peer.write(native.Confirm(sequence=3))
    peer.expect(native.Send, sequence=4)
    peer.expect(native.Send, transacted=True)
    peer.write(native.Refuse(sequence=4, code=native.LIMIT))
    peer.write(native.Done(request=peer.expect(native.Rollback).request))
    scenario.finish()


def test_a_message_lost_to_another_consumer_dooms_its_transaction(cluster, scripted):
    scenario = Scenario(cluster, "loses_a_message", scripted.target)
    first = scripted.welcome()
    subscription = first.expect(native.Subscribe).subscription
    first.write(native.Subscribed(subscription=subscription))
    first.write(native.Deliver(subscription=subscription, id=7), b"lost")
    scenario.wait_for_pause()
    first.close()
    second = scripted.welcome()
    second.expect(native.Subscribe, held=[7])
    second.write(native.Subscribed(subscription=subscription, taken=[7]))
    second.write(native.Deliver(subscription=subscription, id=8), b"next")
    scenario.resume()
    second.expect(native.Send, transacted=True)
    second.write(native.Done(request=second.expect(native.Rollback).request))
    second.write(native.Done(request=second.expect(native.Unsubscribe, seen=[8]).request))
    scenario.finish()


def expect_exports(library, *headers):
    """Each function of the headers has a version, and there is nothing else."""
    text = "".join((SOURCE / header).read_text() for header in headers)
    symbols = [line.split()[-1] for line in tool("nm", "-D", "--defined-only", library).splitlines()]
    functions = dict(name.split("@@") for name in symbols if not name.startswith("TANDEMQ_"))
    assert set(functions) == set(re.findall(r"^TQ_API [^(]*\b(tq_\w+)\(", text, re.MULTILINE))


def test_the_library_exports_its_header_and_nothing_else():
    expect_exports(LIBRARY, "client/include/tandemq.h", "client/library/base/vm.h")
    dynamic = tool("readelf", "-d", LIBRARY)
    assert re.search(r"soname: \[libtandemq\.so\.0\]", dynamic)
    assert not re.search("libev|rocksdb|jansson", dynamic)


def test_the_guides_example_builds_against_an_installed_copy(cluster, lone):
    prefix = cluster.folder / "prefix"
    tool("cmake", "--install", BUILD / "client", "--prefix", prefix)
    [description] = prefix.rglob("tandemq.pc")
    env = os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    flags = tool("pkg-config", "--cflags", "--libs", "tandemq", env=env).split()
    flags += sanitizer_flags()
    source = cluster.folder / "example.c"
    example = re.search(r"```c\n(.*?)```", (SOURCE / "docs" / "client.md").read_text(), re.DOTALL)[1]
    source.write_text(example.replace("tq_options_set_nameservers", "tq_options_set_brokers"))
    program = cluster.folder / "example"
    tool("cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", source, "-o", program, *flags)
    process = cluster.launch(
        [program, lone.host], "example", env={"LD_LIBRARY_PATH": str(description.parents[1])}
    )
    assert process.succeed().lines == [b"hello"]
    cluster.expect_exactly([], queue="orders")
