"""Streams that are read while they are written. They keep their messages, so the checkpoints count."""

from . import commands, flow
from . import rocketmq_clients as rocketmq
from .measure import case


@case("stream-1024", 200_000, "a stream of 1,024 partitions, native, 1 KiB", partitions=1024)
@case("stream-1", 200_000, "a stream of one partition, native, 1 KiB", partitions=1)
def native(pair, count, partitions):
    pair.cluster.run("create", "stream:s", "--partitions", partitions).succeed()
    commands.bench(pair, count, "stream:s", with_checkpoint=True)


@case("rocketmq-1k", 150_000, "RocketMQ's asynchronous sends and pulls of 32, 1 KiB", size=1024)
@case("rocketmq-16", 250_000, "RocketMQ's asynchronous sends and pulls of 32, 16 B", size=16)
def over_rocketmq(pair, count, size):
    pair.cluster.run("create", "stream:t", "--partitions", rocketmq.QUEUES).succeed()
    flow.stream(pair, count, rocketmq.Producer(pair, size), rocketmq.Consumer(pair), with_checkpoint=True)
