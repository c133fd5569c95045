"""Finds broken promises in a history.

A delivery may lie in a client's buffer for any time. So no check concludes from two clients' clocks alone
that one delivery was made after another: a receipt is known to follow an event only if the same client saw
both, or if its subscription began after the event.
"""

import itertools
import re
from collections import defaultdict
from typing import NamedTuple

from history import FAILED, FIRED, NO_ID, OK, UNKNOWN, Transaction

SERVING = re.compile(r"serving as master of epoch (\d+)")


class Violation(NamedTuple):
    kind: str
    time: int | None  # near its cause, on the history's clock
    text: str


def check(history, logs, drained=True):
    """`logs` has each broker's log. Unless the queues were `drained`, what is missing proves nothing."""
    checks = [lost, partial_transactions] if drained else []
    checks += [altered, stored_twice, reordered, unmarked_repeats, returned, failed_but_stored]
    checks += [shared_ids, rival_confirms]
    return [*(violation for find in checks for violation in find(history)), *rival_epochs(logs)]


def _sent(history):
    return (message for message in history.messages.values() if message.operation is not None)


def _follows(receipt, client, time):
    is_fresh = receipt.client == client and not receipt.may_be_copy
    return time < (receipt.time if is_fresh else receipt.subscribed)


def _comes_after(message, operation):
    return next((r for r in message.receipts if _follows(r, operation.client, operation.ended)), None)


def _committed_acks(message):
    return [ack for ack in message.acks if isinstance(ack, Transaction) and ack.outcome == OK]


def lost(history):
    for message in _sent(history):
        if message.receipts and all(ack.outcome == FAILED for ack in message.acks):
            time = max(receipt.time for receipt in message.receipts)
            yield Violation("lost", time, f"{message.name} was never acknowledged, and did not come again")
        elif message.operation.outcome == OK and not message.receipts:
            yield Violation("lost", message.sent, f"{message.name} was confirmed, and never received")


def altered(history):
    for message in history.messages.values():
        for receipt in message.receipts:
            if (receipt.queue, receipt.checksum) != (message.queue, message.checksum):
                text = f"nobody sent {message.name} to {receipt.queue} with the body that arrived"
                yield Violation("altered", receipt.time, text)


def stored_twice(history):
    for message in _sent(history):
        if len(ids := {receipt.id for receipt in message.receipts} - {NO_ID}) > 1:
            yield Violation("stored twice", message.sent, f"{message.name} has the ids {sorted(ids)}")


def failed_but_stored(history):
    for message in _sent(history):
        if message.operation.outcome == FAILED and message.receipts:
            text = f"{message.name} was received, although {message.operation} certainly failed"
            yield Violation("failed but stored", message.sent, text)


def unmarked_repeats(history):
    for message in history.messages.values():
        for first, second in itertools.combinations(sorted(message.receipts, key=lambda r: r.time), 2):
            if not second.marked and (not first.marked or _follows(second, first.client, first.time)):
                text = f"{first.client} had {message.name}, and {second.client} got it as new"
                yield Violation("unmarked repeat", second.time, text)
                break


def returned(history):
    """Two plain acknowledgements may both succeed, as a repeated one does. Two transactions may not."""
    for message in history.messages.values():
        for ack in message.acks:
            if ack.outcome == OK and (receipt := _comes_after(message, ack)):
                text = f"{receipt.client} got {message.name} after {ack} had acknowledged it"
                yield Violation("returned", receipt.time, text)
        if len(commits := _committed_acks(message)) > 1:
            text = f"{message.name} was consumed by {commits[0]} and by {commits[1]}"
            yield Violation("returned", commits[1].began, text)


def _effects(transaction):
    """Yields whether a step is known to have taken effect or not to have, and the step."""
    for message in transaction.sent:
        yield bool(message.receipts), f"the send of {message.name}"
    for message in transaction.acked:
        others = [ack for ack in message.acks if ack is not transaction and ack.outcome != FAILED]
        if _comes_after(message, transaction) or set(others) & set(_committed_acks(message)):
            yield False, f"the acknowledgement of {message.name}"
        elif not others:
            yield True, f"the acknowledgement of {message.name}"


def partial_transactions(history):
    for operation in history.operations:
        if isinstance(operation, Transaction) and len(steps := dict(_effects(operation))) == 2:
            text = f"in {operation} ({operation.outcome}), {steps[True]} took effect and {steps[False]} not"
            yield Violation("partial transaction", operation.began, text)


def _queues_with_competition(history):
    spans = defaultdict(dict)
    for message in history.messages.values():
        for receipt in message.receipts:
            start, end = spans[receipt.queue].get(receipt.client, (receipt.subscribed, receipt.time))
            spans[receipt.queue][receipt.client] = min(start, receipt.subscribed), max(end, receipt.time)
    return {
        queue
        for queue, clients in spans.items()
        if any(second[0] < first[1] for first, second in itertools.pairwise(sorted(clients.values())))
    }


def _overtaken(messages):
    """Yields each message that one ahead of it should have followed, and that one."""
    newest, newest_of = messages[0], {}
    for message in messages:
        own = newest_of.setdefault(message.operation.client, message)
        if own.sent > message.sent:
            yield message, own
        elif newest.sent > message.operation.ended:
            yield message, newest
        newest_of[message.operation.client] = max(own, message, key=lambda m: m.sent)
        newest = max(newest, message, key=lambda m: m.sent)


def _may_have_been_held(message, history):
    """A consumer that leaves a slave which is cut off, and comes to the master, competes there with its own
    old connection. What that one holds comes later, marked."""
    first = min(message.receipts, key=lambda receipt: receipt.time)
    return first.marked and any(start <= first.subscribed <= end for start, end in history.splits)


def reordered(history):
    """A lone consumer first gets a message after its sender's earlier ones, and after all that were
    confirmed before it was sent."""
    queues = defaultdict(list)
    for message in _sent(history):
        if message.receipts and message.operation.outcome not in (UNKNOWN, FIRED):
            queues[message.queue].append(message)
    for queue in sorted(queues.keys() - _queues_with_competition(history)):
        messages = sorted(queues[queue], key=lambda m: min(receipt.time for receipt in m.receipts))
        for message, ahead in _overtaken(messages):
            if not _may_have_been_held(message, history):
                yield Violation("reordered", message.sent, f"{ahead.name} overtook {message.name} in {queue}")


def shared_ids(history):
    """An id is unique in a group's history, so two messages with one id come from two histories."""
    owners = {}
    for message in history.messages.values():
        for receipt in message.receipts:
            if receipt.id != NO_ID and (owner := owners.setdefault(receipt.id, message)) is not message:
                text = f"{owner.name} and {message.name} were both delivered with id {receipt.id}"
                yield Violation("two masters", receipt.time, text)
                break


def rival_confirms(history):
    """Once an epoch has confirmed anything, no earlier one confirms work that is begun later."""
    confirmed = [op for op in history.operations if op.outcome == OK and op.epoch is not None]
    first_of = {}
    for operation in sorted(confirmed, key=lambda op: op.ended):
        first = first_of.setdefault(operation.epoch, operation)
        if first.broker != operation.broker:
            text = f"{first.broker} and {operation.broker} both confirmed in epoch {operation.epoch}"
            yield Violation("two masters", operation.ended, text)
    successor_of, earliest = {}, None
    for epoch in sorted(first_of, reverse=True):
        successor_of[epoch] = earliest
        earliest = min(earliest or first_of[epoch], first_of[epoch], key=lambda op: op.ended)
    for operation in confirmed:
        if (successor := successor_of[operation.epoch]) and successor.ended < operation.began:
            text = (
                f"{operation.broker} confirmed {operation} in epoch {operation.epoch}, "
                f"after {successor.broker} had confirmed in epoch {successor.epoch}"
            )
            yield Violation("two masters", operation.began, text)


def dead_letters(deaths):
    """No client of a run rejects a message or keeps failing on one."""
    for death in deaths:
        yield Violation("dead letter", None, f"one from {death['origin']}: {death['cause']}")


def served_epochs(log):
    return [int(epoch) for epoch in SERVING.findall(log)]


def rival_epochs(logs):
    """Each epoch is served by one broker, once, and each broker's epochs rise."""
    servers = {}
    for broker, log in logs.items():
        epochs = served_epochs(log)
        for earlier, later in itertools.pairwise(epochs):
            if later <= earlier:
                yield Violation("two masters", None, f"{broker} served epoch {later} after epoch {earlier}")
        for epoch in epochs:
            if (other := servers.setdefault(epoch, broker)) != broker:
                yield Violation("two masters", None, f"{other} and {broker} both served epoch {epoch}")
