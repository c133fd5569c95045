"""The `tandemq` command and the HTTP API, with messages of 100 bytes."""

import json

import web

from . import amqp_clients as amqp
from . import commands, flow
from .measure import case

SIZE = 100
LINE = b"x" * SIZE + b"\n"
PAGE = 1000


def store(pair, count):
    flow.fill(amqp.producer(pair, SIZE), count)
    pair.wait_for_checkpoint()


@case("lines", 1_000_000, "`tandemq send` of a file's lines, while `tandemq receive` prints them")
def lines(pair, count):
    path = pair.cluster.folder / "lines"
    with path.open("wb") as file:
        file.writelines(LINE * size for size in flow.blocks(count))
    with path.open("rb") as file, pair.measured(count):
        receiver = pair.cluster.spawn("receive", "queue:q", "--count", count)
        commands.finish(pair.cluster.spawn("send", "queue:q", stdin=file))
        commands.finish(receiver)
    assert receiver.output_path.stat().st_size == count * len(LINE)
    pair.expect_stored(0)


@case("browse", 500_000, "`tandemq browse` of a backlog")
def browse(pair, count):
    store(pair, count)
    with pair.measured(count):
        browser = commands.finish(pair.cluster.spawn("browse", "queue:q"))
    assert browser.output.count(flow.MARK) == count
    pair.expect_stored(count)


@case("api-browse", 200_000, "the API's list of a queue's first 1,000 messages, over and over")
def api_browse(pair, count):
    store(pair, PAGE)
    with pair.measured(count):
        for size in flow.blocks(count, PAGE):
            answer = web.fetch(pair.master, "GET", web.path_of("messages", destination="queue:q", limit=size))
            assert len(json.loads(answer.text)["messages"]) == size


@case("api-move", 300_000, "the API's move of a backlog to another queue, with the checkpoints")
def api_move(pair, count):
    store(pair, count)
    with pair.measured(count, with_checkpoint=True):
        pair.api("POST", "move", destination="queue:q", to="queue:other")
    flow.drain(amqp.Consumer(pair, ["other"]), count)
    pair.expect_stored(0)
