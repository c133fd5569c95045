"""Made-up histories: each check is seen to fail, and to let the nearest legal history pass."""

import pytest
from checker import check, dead_letters
from history import History


def kinds(script, logs=None, drained=True, splits=()):
    """Each line is a client and its events, separated by semicolons. Time is the order of the events."""
    history, time = History(), 0
    history.splits += splits
    for line in filter(str.strip, script.splitlines()):
        client, events = line.split(":", 1)
        for event in events.split(";"):
            time += 1
            history.add(client.strip(), f"{time} {event}")
    return {violation.kind for violation in check(history, logs or {}, drained)}


SENT = "p: send 1 q m 0; end 1 ok\n"
TWO_SENT = SENT + "p: send 2 q n 0; end 2 ok\n"
TAKEN = "c: subscribe q; receive q m 0 1 new\n"
SWAPPED = "c: subscribe q; receive q n 0 2 new; receive q m 0 1 new; ack 1 n; ack 1 m; end 1 ok\n"
TRANSACTION = SENT + TAKEN + "c: begin 1; send 1 x left 0; ack 1 m; send 1 y right 0\n"
LEFT = "x: subscribe x; receive x left 0 8 new; ack 1 left; end 1 ok\n"
RIGHT = "y: subscribe y; receive y right 0 9 new; ack 1 right; end 1 ok\n"
AGAIN = "c: receive q m 0 1 redelivered; ack 2 m; end 2 ok\n"
BOTH_TAKEN = "c: subscribe q; receive q m 0 1 new; receive q n 0 2 new; ack 1 m; ack 1 n; end 1 ok\n"
COPIED = (
    SENT
    + """c: subscribe q copies; receive q m 0 1 new; begin 1; ack 1 m; end 1 ok
                   c: receive q m 0 1 redelivered; begin 2; ack 2 m\n"""
)

LEGAL = {
    "a library's second copy that is rolled back": COPIED + "c: end 2 failed",
    "a message sent, received and acknowledged": SENT + TAKEN + "c: ack 1 m; end 1 ok",
    "an unknown send that is absent": "p: send 1 q m 0; end 1 unknown",
    "a send without an end that is present": "p: send 1 q m 0\n" + TAKEN + "c: ack 1 m; end 1 ok",
    "a fired send that is overtaken": "p: send m q m 0; end m fired; send n q n 0; end n fired\n" + SWAPPED,
    "a failed send that is absent": "p: send 1 q m 0; end 1 failed",
    "an unknown acknowledgement that took effect": SENT + TAKEN + "c: ack 1 m; end 1 unknown",
    "an unknown acknowledgement that did not": SENT + TAKEN + "c: ack 1 m; end 1 unknown\n" + AGAIN,
    "a first delivery that lay in a buffer while the second was acknowledged": SENT
    + """d: subscribe q
         c: subscribe q; receive q m 0 1 redelivered; ack 1 m; end 1 ok
         d: receive q m 0 1 new; ack 1 m; end 1 ok""",
    "concurrent senders in either order": "p: send 1 q m 0\n o: send 1 q n 0; end 1 ok\n p: end 1 ok\n"
    + SWAPPED,
    "an unknown send that lands late": "p: send 1 q m 0; end 1 unknown; send 2 q n 0; end 2 ok\n" + SWAPPED,
    "competing consumers in any order": TWO_SENT
    + """d: subscribe q
         c: subscribe q; receive q n 0 2 new; ack 1 n; end 1 ok
         d: receive q m 0 1 new; ack 1 m; end 1 ok""",
    "a whole commit": TRANSACTION + "c: end 1 ok\n" + LEFT + RIGHT,
    "a whole rollback": TRANSACTION + "c: end 1 failed\n" + AGAIN,
    "an unknown commit that is whole": TRANSACTION + "c: end 1 unknown\n" + LEFT + RIGHT,
    "an unknown commit that is absent": TRANSACTION + "c: end 1 unknown\n" + AGAIN,
    "an old epoch's answer that was slow": """p: send 1 q m 0
                                              o: send 1 q n 0; end 1 ok b 2
                                              p: end 1 ok a 1\n"""
    + BOTH_TAKEN,
}

BROKEN = {
    "a library's second copy is committed": (COPIED + "c: end 2 ok", {"returned"}),
    "what a copying library committed comes to its next subscription": (
        COPIED + "c: end 2 failed; subscribe q copies; receive q m 0 1 redelivered",
        {"returned"},
    ),
    "a confirmed message never comes": (SENT, {"lost"}),
    "an unacknowledged message never comes again": (SENT + TAKEN, {"lost"}),
    "one message has two ids": (
        SENT + TAKEN + "c: receive q m 0 2 redelivered; ack 1 m; end 1 ok",
        {"stored twice"},
    ),
    "a sender's pipelined messages swap": (
        "p: send 1 q m 0; send 2 q n 0; end 1 ok; end 2 ok\n" + SWAPPED,
        {"reordered"},
    ),
    "a message overtakes one that was confirmed before it was sent": (
        SENT + "o: send 1 q n 0; end 1 ok\n" + SWAPPED,
        {"reordered"},
    ),
    "consumers that take turns see a swap": (
        TWO_SENT
        + """c: subscribe q; receive q n 0 2 new; ack 1 n; end 1 ok
             d: subscribe q; receive q m 0 1 new; ack 1 m; end 1 ok""",
        {"reordered"},
    ),
    "a repeat has no mark": (SENT + TAKEN + "c: receive q m 0 1 new; ack 1 m; end 1 ok", {"unmarked repeat"}),
    "two consumers both get it as new": (
        SENT + "d: subscribe q\n" + TAKEN + "d: receive q m 0 1 new; ack 1 m; end 1 ok",
        {"unmarked repeat"},
    ),
    "the mark is forgotten": (
        SENT + "c: subscribe q; receive q m 0 1 redelivered; receive q m 0 1 new; ack 1 m; end 1 ok",
        {"unmarked repeat"},
    ),
    "an acknowledged message returns to its consumer": (
        SENT + TAKEN + "c: ack 1 m; end 1 ok\n" + AGAIN,
        {"returned"},
    ),
    "an acknowledged message returns to a later subscription": (
        SENT + TAKEN + "c: ack 1 m; end 1 ok\n d: subscribe q; receive q m 0 1 redelivered",
        {"returned"},
    ),
    "two transactions consume one message": (
        SENT
        + TAKEN
        + """d: subscribe q; receive q m 0 1 redelivered; begin 1; ack 1 m
             c: begin 1; ack 1 m; end 1 ok
             d: end 1 ok""",
        {"returned"},
    ),
    "a failed send is stored": (
        "p: send 1 q m 0; end 1 failed\n" + TAKEN + "c: ack 1 m; end 1 ok",
        {"failed but stored"},
    ),
    "a failed commit is stored": (
        TRANSACTION + "c: end 1 failed\n" + LEFT + RIGHT,
        {"failed but stored", "lost"},
    ),
    "a commit lacks a send": (TRANSACTION + "c: end 1 ok\n" + LEFT, {"partial transaction", "lost"}),
    "an unknown commit has one send of two": (
        TRANSACTION + "c: end 1 unknown\n" + LEFT,
        {"partial transaction"},
    ),
    "an unknown commit has its sends but not its acknowledgement": (
        TRANSACTION + "c: end 1 unknown\n" + LEFT + RIGHT + AGAIN,
        {"partial transaction"},
    ),
    "an unknown commit has its acknowledgement alone": (
        TRANSACTION + "c: end 1 unknown",
        {"partial transaction"},
    ),
    "a body changes": (SENT + "c: subscribe q; receive q m 5 1 new; ack 1 m; end 1 ok", {"altered"}),
    "a message changes queues": (
        SENT + "c: subscribe x; receive x m 0 1 new; ack 1 m; end 1 ok",
        {"altered"},
    ),
    "nobody sent it": (TAKEN + "c: ack 1 m; end 1 ok", {"altered"}),
    "two messages have one id": (
        TWO_SENT + TAKEN + "c: receive q n 0 1 new; ack 1 m; ack 1 n; end 1 ok",
        {"two masters"},
    ),
    "two brokers confirm in one epoch": (
        "p: send 1 q m 0; end 1 ok a 1; send 2 q n 0; end 2 ok b 1\n" + BOTH_TAKEN,
        {"two masters"},
    ),
    "an old epoch confirms after a newer one": (
        "p: send 1 q m 0; end 1 ok b 3\n o: send 1 q n 0; end 1 ok a 1\n" + BOTH_TAKEN,
        {"two masters"},
    ),
}


@pytest.mark.parametrize("name", LEGAL)
def test_a_legal_history_passes(name):
    assert kinds(LEGAL[name]) == set()


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_history_is_reported(name):
    script, expected = BROKEN[name]
    assert kinds(script) == expected


def test_only_a_marked_message_may_come_late_and_only_to_a_consumer_that_came_during_a_split():
    late = SWAPPED.replace("m 0 1 new", "m 0 1 redelivered")
    assert kinds(TWO_SENT + late, splits=[(4, 6)]) == set()
    assert kinds(TWO_SENT + late, splits=[(1, 4), (6, 9)]) == {"reordered"}
    assert kinds(TWO_SENT + SWAPPED, splits=[(4, 6)]) == {"reordered"}


def test_nothing_counts_as_lost_in_queues_that_were_not_drained():
    assert kinds(TRANSACTION + "c: end 1 ok\n" + LEFT, drained=False) == set()


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([1, 3], [2, 5], set()),
        ([1, 2], [2], {"two masters"}),
        ([1, 1], [2], {"two masters"}),
        ([3, 1], [2], {"two masters"}),
    ],
)
def test_each_epoch_is_served_once_by_one_broker_in_rising_order(a, b, expected):
    def log(epochs):
        return "".join(f"info serving as master of epoch {epoch}, with 0 messages\n" for epoch in epochs)

    assert kinds("", {"a": log(a), "b": log(b)}) == expected


def test_a_dead_letter_is_a_violation_whatever_its_cause():
    death = {"reason": "rejected", "origin": "q", "cause": "Suppressing duplicate delivery on connection"}
    assert [violation.kind for violation in dead_letters([death])] == ["dead letter"]


@pytest.mark.parametrize(
    "script",
    [
        "p: shout 1",
        "p: send 1 q",
        "p: end 1 ok",
        SENT + SENT,
        "p: ack 1 m; end 1 fine",
        "c: receive q m 0 1 new",
    ],
)
def test_a_malformed_event_is_an_error_and_not_a_pass(script):
    with pytest.raises(ValueError, match="bad event"):
        kinds(script)
