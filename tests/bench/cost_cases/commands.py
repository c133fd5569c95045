"""The `tandemq` command as a client."""

import json

COMMAND_SECONDS_MAX = 900


def finish(process):
    """A large case outlasts the harness's patience."""
    process.popen.wait(COMMAND_SECONDS_MAX)
    return process.succeed()


def bench(pair, count, *words, with_checkpoint=False):
    """Measures `tandemq bench`, which fails unless each message arrives once and in order."""
    with pair.measured(count, with_checkpoint):
        process = finish(pair.cluster.spawn("bench", *words, "--count", count, "--json"))
    assert json.loads(process.output)["messages"] == count
    pair.expect_stored(0)
