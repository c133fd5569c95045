"""The plain path: one pipelined producer, one queue, one consumer, and persistent messages."""

from . import amqp_clients as amqp
from . import commands, flow
from . import openwire_clients as openwire
from . import stomp_clients as stomp
from .measure import case


@case("native-1k", 500_000, "native, 1 KiB", size=1024)
@case("native-16", 1_500_000, "native, 16 B", size=16)
def native(pair, count, size):
    commands.bench(pair, count, "--size", size)


@case("amqp-1k", 400_000, "AMQP with confirms and batched acknowledgements, 1 KiB", size=1024)
@case("amqp-16", 1_000_000, "AMQP with confirms and batched acknowledgements, 16 B", size=16)
def amqp_confirmed(pair, count, size):
    flow.stream(pair, count, amqp.producer(pair, size), amqp.Consumer(pair))


@case("amqp-auto-1k", 400_000, "AMQP without confirms or acknowledgements, 1 KiB", size=1024)
@case("amqp-auto-16", 1_000_000, "AMQP without confirms or acknowledgements, 16 B", size=16)
def amqp_unconfirmed(pair, count, size):
    flow.stream(pair, count, amqp.producer(pair, size, confirms=False), amqp.Consumer(pair, auto_ack=True))


@case(
    "openwire-1k", 300_000, "OpenWire with asynchronous sends and batched acknowledgements, 1 KiB", size=1024
)
@case("openwire-16", 600_000, "OpenWire with asynchronous sends and batched acknowledgements, 16 B", size=16)
def openwire_asynchronous(pair, count, size):
    flow.stream(pair, count, openwire.Producer(pair, size), openwire.Consumer(pair, size))


@case("stomp-1k", 300_000, "STOMP with batched receipts and acknowledgements, 1 KiB", size=1024)
@case("stomp-16", 600_000, "STOMP with batched receipts and acknowledgements, 16 B", size=16)
def stomp_batched(pair, count, size):
    flow.stream(pair, count, stomp.Producer(pair, stomp.messages(size)), stomp.Consumer(pair))


@case("non-persistent", 1_500_000, "native, non-persistent, 16 B")
def non_persistent(pair, count):
    commands.bench(pair, count, "--size", 16, "--non-persistent")


@case("huge", 5, "native, 60 MiB")
def huge(pair, count):
    commands.bench(pair, count, "--size", "60MiB", "--in-flight", 2)


case("tls-native-1k", 400_000, "native-1k with TLS and users", is_secured=True, size=1024)(native)
case("tls-amqp-1k", 300_000, "amqp-1k with TLS and users", is_secured=True, size=1024)(amqp_confirmed)
