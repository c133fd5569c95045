"""What is sent, and how."""

from dataclasses import dataclass

KIB = 1024


@dataclass(frozen=True)
class Workload:
    title: str
    size: int = KIB
    producers: int = 1
    subscribers: int = 1
    in_flight: int | None = None  # of each producer; None is the client's pipelining window
    transaction: int = 0  # sends in a commit
    rate: int = 0  # messages a second; 0 is as many as the window allows

    def suits(self, client):
        return client == "jms" or not self.transaction


WORKLOADS = {
    "single": Workload("1 in flight", in_flight=1),
    "producers": Workload("16 producers", producers=16, in_flight=1),
    "pipelined": Workload("pipelined"),
    "transactions": Workload("transactions of 100", in_flight=100, transaction=100),
    "small": Workload("pipelined, 100 B", size=100),
    "large": Workload("pipelined, 64 KiB", size=64 * KIB),
    "fanout": Workload("fan-out to 10", subscribers=10),
    "latency": Workload("fixed rate", rate=1000),
}
