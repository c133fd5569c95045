"""Steps that the named scenarios share."""

import base64
import json
import random

from checker import served_epochs
from harness import wait_until
from raw import native


def bulky(count, size=1000):
    """Distinct lines that do not compress."""
    noise = random.Random(count)
    return [b"line %d " % n + base64.b64encode(noise.randbytes(size * 3 // 4)) for n in range(count)]


def has_served(broker):
    """Whether its present process has ever been the serving master."""
    return served_epochs(broker.process.log) != []


def expect_closed_unanswered(client):
    """The broker hangs up on a raw client without confirming or delivering anything more."""
    frames = client.read_to_end()
    assert all(isinstance(frame, native.Close) for frame in frames), frames


def complaint_of(cluster, broker):
    """What the broker itself tells a client that it does not serve; None if it serves or does not answer."""
    process = cluster.run("status", target=["--broker", broker.host])
    return process.output.decode() if b"not-serving" in process.output else None


def wait_for_links(cluster):
    """Returns once every broker is connected to every name server, which `admit` and `adopt` need."""

    def knows_all(nameserver):
        process = cluster.run("status", "--json", target=["--nameservers", nameserver.host])
        groups = json.loads(process.output)["groups"] if process.code == 0 else []
        return sum(len(group["brokers"]) for group in groups) == len(cluster.brokers)

    wait_until(lambda: all(map(knows_all, cluster.nameservers)), "the brokers to register")
