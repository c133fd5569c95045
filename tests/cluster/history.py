"""What the clients of a fault run saw.

A client, in any language, prints one event a line: the time in nanoseconds of CLOCK_MONOTONIC, then one of

    begin OPERATION                           the operation is a transaction
    send OPERATION QUEUE MESSAGE CHECKSUM     before the call
    ack OPERATION MESSAGE                     before the call
    end OPERATION OUTCOME [BROKER EPOCH]      once the outcome is known; who answered, if that is known
    subscribe QUEUE [copies]                  before the call
    receive QUEUE MESSAGE CHECKSUM ID MARK    after the call

OPERATION is unique within the client, and groups the sends and acknowledgements that share an outcome: `ok`,
`failed` (certainly without effect) or `unknown`, which is also that of an operation without an end. A
fire-and-forget send that raised no error is `fired`, and its operation has its message's name. MESSAGE is
unique in the run, and is the first word of the body. CHECKSUM is the body's Adler-32 in decimal. ID is the
broker's id of the message, or `-` if the protocol does not tell it. MARK is `new` or `redelivered`.
`copies` says that the client's library may by itself repeat a message, as JMS's does in transactions.
"""

import math
import sys
from dataclasses import dataclass, field

OK, FAILED, UNKNOWN, FIRED = "ok", "failed", "unknown", "fired"
OUTCOMES = {outcome: outcome for outcome in (OK, FAILED, UNKNOWN, FIRED)}
NO_ID = "-"
IS_MARKED = {"new": False, "redelivered": True}


@dataclass(slots=True, eq=False)
class Operation:
    client: str
    name: str
    began: int
    ended: float = math.inf
    outcome: str = UNKNOWN
    broker: str | None = None
    epoch: int | None = None

    def __str__(self):
        return f"operation {self.name} of {self.client}"


@dataclass(slots=True, eq=False)
class Transaction(Operation):
    sent: list = field(default_factory=list)
    acked: list = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Receipt:
    """The broker made the delivery at some time between `subscribed` and `time`."""

    client: str
    queue: str
    checksum: int
    id: str
    marked: bool
    subscribed: int
    time: int
    may_be_copy: bool


@dataclass(slots=True, eq=False)
class Message:
    name: str
    operation: Operation | None = None  # that sent it
    queue: str | None = None
    checksum: int | None = None
    sent: int | None = None
    receipts: tuple = ()
    acks: tuple = ()  # operations


class History:
    def __init__(self):
        self.messages = {}
        self.operations = []
        self.served = {}  # for each client, when its latest successful operation began
        self.fired = []  # messages, until the run has judged them
        self.splits = []  # (from, until): when the brokers may not have heard each other
        self._open = {}
        self._subscribed = {}

    def add(self, client, line):
        """Takes a client's next event. The events of different clients may come in any order."""
        try:
            time, kind, *words = line.split()
            getattr(self, f"_on_{kind}")(client, int(time), *words)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{client} recorded a bad event: {line!r}") from error

    def _message(self, name):
        if name not in self.messages:
            self.messages[name] = Message(name)
        return self.messages[name]

    def _operation(self, client, time, name, kind=Operation):
        if (client, name) not in self._open:
            self._open[client, name] = kind(client, name, time)
            self.operations.append(self._open[client, name])
        return self._open[client, name]

    def _on_begin(self, client, time, operation):
        self._operation(client, time, operation, Transaction)

    def _on_send(self, client, time, operation, queue, name, checksum):
        message = self._message(name)
        if message.operation is not None:
            raise ValueError("the name is taken")
        message.operation = self._operation(client, time, operation)
        message.queue, message.checksum, message.sent = sys.intern(queue), int(checksum), time
        if isinstance(message.operation, Transaction):
            message.operation.sent.append(message)

    def _on_ack(self, client, time, operation, name):
        message, operation = self._message(name), self._operation(client, time, operation)
        message.acks += (operation,)
        if isinstance(operation, Transaction):
            operation.acked.append(message)

    def _on_end(self, client, time, name, outcome, broker=None, epoch=None):
        operation = self._open.pop((client, name))
        operation.ended, operation.outcome = time, OUTCOMES[outcome]
        if broker is not None:
            operation.broker, operation.epoch = broker, int(epoch)
        if outcome == FIRED:
            self.fired.append(self.messages[name])
        if outcome == OK:
            self.served[client] = operation.began

    def _on_subscribe(self, client, time, queue, copies=None):
        self._subscribed[client, queue] = time, {None: False, "copies": True}[copies]

    def _on_receive(self, client, time, queue, name, checksum, id, mark):
        (subscribed, copies), marked = self._subscribed[client, queue], IS_MARKED[mark]
        receipt = Receipt(
            client, sys.intern(queue), int(checksum), id, marked, subscribed, time, copies and marked
        )
        self._message(name).receipts += (receipt,)
