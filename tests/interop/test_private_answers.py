"""An answer about a connection's own queue needs no commit, and never overtakes one that does."""

import select

import openwire
import pytest
from amqp_wire import Wire, method, short, sized
from stall import stalled_loop

DURABLE, EXCLUSIVE, NO_WAIT = 2, 4, 16
DECLARE_OK, CONSUME_OK = (50, 11), (60, 21)
DESTINATION_INFO = 8


def declare(name, flags):
    return method(1, 50, 10, b"\0\0" + short(name) + bytes([flags]) + sized(b""))


def expect_no_answer(one, other):
    """Although the master has meanwhile answered the other many times."""
    for turn in range(20):
        assert other.call(declare(f"other{turn}", EXCLUSIVE)) == DECLARE_OK
    assert select.select([one.socket], [], [], 0)[0] == []


@pytest.fixture
def parties(pair):
    """Two connections to the master, and the slave, without whose loop nothing is committed."""
    master, slave = pair.wait_for_pair()
    with Wire(master.host) as one, Wire(master.host) as other:
        for wire in one, other:
            wire.call(method(1, 20, 10, b"\0"))
        yield one, other, slave


def test_an_exclusive_queue_is_declared_and_consumed_without_a_commit(parties):
    one, other, slave = parties
    consume = method(1, 60, 20, b"\0\0" + short("mine") + short("c") + b"\0" + sized(b""))
    with stalled_loop(slave):
        other.socket.sendall(declare("shared", DURABLE))
        assert one.call(declare("mine", EXCLUSIVE)) == DECLARE_OK
        assert one.call(consume) == CONSUME_OK
        assert select.select([other.socket], [], [], 0)[0] == []


@pytest.mark.parametrize("flags", [DURABLE, DURABLE | NO_WAIT], ids=["answered", "unanswered"])
def test_it_waits_behind_a_change_to_anything_else(parties, flags):
    one, other, slave = parties
    with stalled_loop(slave):
        one.socket.sendall(declare("shared", flags) + declare("mine", EXCLUSIVE))
        expect_no_answer(one, other)
    assert one.call(b"") == DECLARE_OK


def test_a_jms_temporary_queue_is_made_without_a_commit_and_deleted_with_one(pair, parties):
    _, other, slave = parties
    client = openwire.Client(pair.wait_for_master())
    fields = openwire.nested(120, client.name), openwire.nested(102, openwire.string("c:1"))
    adds, removes = (bytes([operation]) + openwire.long(0) + openwire.NULL for operation in (0, 1))
    with stalled_loop(slave):
        client.succeed(DESTINATION_INFO, *fields, adds)
        client.socket.sendall(
            openwire.frame(
                bytes([DESTINATION_INFO]) + openwire.integer(99) + b"\1" + b"".join(fields) + removes
            )
        )
        expect_no_answer(client, other)
    assert client.answer(99).exception is None
