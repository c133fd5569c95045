"""Messages of 1 KiB that arrive over one protocol and leave over another."""

from pump import declare

from . import amqp_clients as amqp
from . import flow
from . import native_clients as native
from . import openwire_clients as openwire
from . import stomp_clients as stomp
from .measure import case

SIZE = 1024
PRODUCERS = {
    "native": lambda pair: native.Producer(pair, map(native.message, flow.bodies(SIZE))),
    "amqp": lambda pair: amqp.Producer(pair, amqp.messages(SIZE)),
    "openwire": lambda pair: openwire.Producer(pair, SIZE),
    "stomp": lambda pair: stomp.Producer(pair, stomp.messages(SIZE)),
}
CONSUMERS = {
    "native": lambda pair: native.Consumer(pair, [{"name": "q"}]),
    "amqp": amqp.Consumer,
    "openwire": lambda pair: openwire.Consumer(pair, SIZE),
    "stomp": stomp.Consumer,
}
WAYS = [
    ("native", "amqp"),
    ("amqp", "openwire"),
    ("amqp", "stomp"),
    ("openwire", "native"),
    ("stomp", "openwire"),
]


def convert(pair, count, source, target):
    amqp.define(pair, declare("q"))
    flow.stream(pair, count, PRODUCERS[source](pair), CONSUMERS[target](pair))


for source, target in WAYS:
    case(f"{source}-to-{target}", 250_000, "converted, 1 KiB", source=source, target=target)(convert)
