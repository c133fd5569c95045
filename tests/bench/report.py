"""The results of one invocation as Markdown."""

import math
import re
import statistics
import textwrap

from bench import disk
from bench.drivers import JAVA_WINDOW
from bench.workloads import KIB

BEGIN = "<!-- begin: written by tests/bench/run --write -->"
END = "<!-- end: written by tests/bench/run --write -->"
SECTION = re.compile(f"{re.escape(BEGIN)}.*{re.escape(END)}", re.DOTALL)
CLIENT_TITLES = {"native": "native", "amqp": "AMQP", "jms": "JMS", "rocketmq": "RocketMQ"}
PERCENTILES = ("p50", "p99", "p99.9")
KEPT_UP = 0.95  # of the fixed rate
KILL_GAP_GOAL_MS = 50


def rate(run):
    return run["messages_per_second"]


def cpu_per_million(run):
    return run["cpu_seconds"] / run["messages"] * 1e6


def peak_mib(run):
    return sum(run["peak_rss_bytes"]) / (1 << 20)


# Each divides the median of a measure for one (system, client, workload) by that for another.
RATIO_GOALS = [
    ("native, pipelined: times RabbitMQ's rate", 20, rate, "tandemq native", "rabbitmq amqp", "pipelined"),
    ("AMQP, 1 in flight: times RabbitMQ's rate", 4, rate, "tandemq amqp", "rabbitmq amqp", "single"),
    ("AMQP, 16 producers: times RabbitMQ's rate", 4, rate, "tandemq amqp", "rabbitmq amqp", "producers"),
    ("AMQP, pipelined: times RabbitMQ's rate", 4, rate, "tandemq amqp", "rabbitmq amqp", "pipelined"),
    (
        "AMQP, pipelined: times less CPU than RabbitMQ",
        12,
        cpu_per_million,
        "rabbitmq amqp",
        "tandemq amqp",
        "pipelined",
    ),
    ("JMS, pipelined: times ActiveMQ's rate", 6, rate, "tandemq jms", "activemq jms", "pipelined"),
    ("JMS, transactions: times ActiveMQ's rate", 2, rate, "tandemq jms", "activemq jms", "transactions"),
    ("JMS, 1 in flight: times ActiveMQ's rate", 1, rate, "tandemq jms", "activemq jms", "single"),
    *(
        (f"RocketMQ, {title}: times RocketMQ's rate", 2, rate, "tandemq rocketmq", "rocketmq rocketmq", name)
        for name, title in [
            ("single", "1 in flight"),
            ("producers", "16 producers"),
            ("pipelined", "pipelined"),
        ]
    ),
]


def number(value):
    """Three significant digits, and no exponent."""
    if value == 0:
        return "0"
    decimals = 2 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def spread(values):
    values = list(values)
    median = number(statistics.median(values))
    return median if len(values) == 1 else f"{number(min(values))} / **{median}** / {number(max(values))}"


def runs_of(results, system, client, workload):
    wanted = {"system": system, "client": client, "workload": workload}
    return next((cell["runs"] for cell in results["cells"] if wanted.items() <= cell.items()), [])


def contender(results, cell):
    title = results["systems"][cell["system"]]["title"]
    return f"{title}, {CLIENT_TITLES[cell['client']]}" if cell["system"] == "tandemq" else title


def _table(head, rows):
    lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows)]
    return "\n".join(lines) if rows else None


def _paragraph(text):
    return textwrap.fill(" ".join(text.split()), 120, break_on_hyphens=False)


def _throughput(results):
    rows = []
    for name, workload in results["workloads"].items():
        cells = [cell for cell in results["cells"] if cell["workload"] == name and not workload["rate"]]
        for cell in cells:
            runs = cell["runs"]
            title = workload["title"] if cell is cells[0] else ""
            rows.append([title, contender(results, cell), spread(map(rate, runs)), *_cost(runs)])
    return _table(["workload", "broker", "messages a second", "CPU s per million", "peak MiB"], rows)


def _cost(runs):
    return number(statistics.median(map(cpu_per_million, runs))), number(max(map(peak_mib, runs)))


def _latency(results):
    rows = []
    for cell in results["cells"]:
        if wanted := results["workloads"][cell["workload"]]["rate"]:
            runs = cell["runs"]
            slowest = min(map(rate, runs))
            note = f" (fell behind, to {number(slowest)} a second)" if slowest < KEPT_UP * wanted else ""
            first = [contender(results, cell) + note, *_cost(runs)]
            for until, (name, *cost) in (("confirm", first), ("delivery", ["", "", ""])):
                figures = [spread(run[f"{until}_latency_ms"][key] for run in runs) for key in PERCENTILES]
                rows.append([name, until, *figures, *cost])
            title = f"at {wanted:,} a second"
    if not rows:
        return None
    return _table([title, "ms until", *PERCENTILES, "CPU s per million", "peak MiB"], rows)


def _limits(results):
    rows = []
    if samples := results["disk"]:
        rows += [
            ["the disk syncs 4 KiB in, ms", spread(sample["sync_ms"] for sample in samples)],
            ["it syncs a stream at, MB/s", spread(sample["bytes_per_second"] / 1e6 for sample in samples)],
            ["so two copies of 1 KiB allow, a second", spread(disk.two_copy_limit(s, KIB) for s in samples)],
        ]
    if gaps := results["kill_gaps_ms"]:
        rows.append(["native confirms pause after `kill -9` of the master, ms", spread(gaps)])
    return _table(["in the same run", "measured"], rows)


def _rocketmq_gaps(results):
    rows = [
        [row["version"], str(row["groups"]), f"{row['poll_ms']:,}", spread(row["gaps_ms"])]
        for row in results["rocketmq_gaps"]
    ]
    head = [
        "RocketMQ client",
        "groups with the topic",
        "`pollNameServerInterval`",
        "ms without a confirm at `kill -9`",
    ]
    return _table(head, rows)


def goals(results):
    """Those that were measured, each as its title, its bound in words, the median, and whether it is met."""
    found = []
    for title, least, measure, upper, lower, workload in RATIO_GOALS:
        sides = [runs_of(results, *side.split(), workload) for side in (upper, lower)]
        if all(sides):
            above, below = (statistics.median(map(measure, runs)) for runs in sides)
            if below > 0:  # a very short run may not reach one tick of CPU
                found.append((title, f"at least {least}", above / below, above / below >= least))
    if runs := runs_of(results, "tandemq", "native", "pipelined"):
        limit = statistics.median(disk.two_copy_limit(sample, KIB) for sample in results["disk"])
        share = statistics.median(map(rate, runs)) / limit
        found.append(("native, pipelined: share of the two-copy limit", "at least 0.5", share, share >= 0.5))
    if gaps := results["kill_gaps_ms"]:
        gap = statistics.median(gaps)
        found.append(
            ("native, `kill -9`: gap in ms", f"under {KILL_GAP_GOAL_MS}", gap, gap < KILL_GAP_GOAL_MS)
        )
    return found


def _goals(results):
    rows = [
        [title, bound, number(value), "yes" if met else "no"] for title, bound, value, met in goals(results)
    ]
    return _table(["TandemQ, by medians", "goal", "measured", "met"], rows)


def figures(results):
    parts = (_goals, _throughput, _latency, _limits, _rocketmq_gaps)
    return "\n\n".join(filter(None, (part(results) for part in parts)))


def _method(results):
    libraries = ", ".join(results["clients"].values()) or "`tandemq bench`"
    systems = [
        [f"{s['title']} {s['version']}", s["durability"], s["tuning"]] for s in results["systems"].values()
    ]
    return [
        _paragraph(f"""
            Each broker ran alone with its clients, on loopback and one disk, on {results["machine"]}.
            The load average beforehand was {results["load_average"]:.1f}. A figure is the least, the
            **median** and the most of {results["runs"]} runs of {results["seconds"]:g} s, after a
            warm-up. CPU is their median, and memory their most. The disk is probed between the
            clients, and the kills are runs of their own, once the disk has settled."""),
        _table(["broker", "copies", "tuning"], systems),
        _paragraph(f"""
            Messages are persistent, incompressible, and of 1 KiB unless stated. A rate counts those
            that were confirmed, and received exactly once by every subscriber. The 16 producers have 1
            in flight each. Pipelined and in the fan-out, whose subscribers are durable, a Java client
            has {JAVA_WINDOW:,} in flight and the native one its default window of 4,096. Only
            the sends are in transactions. Latency counts from when a send was due. CPU and memory are
            sums over all of a broker's processes, and memory includes what they have kept from earlier
            workloads."""),
        _paragraph(f"""
            One Java program drives every client but the native one, with the same code for TandemQ and
            its peer. Its consumers prefetch up to 2,000 messages, where the native ones prefetch 8,192,
            and acknowledge in batches. Its producers stay within 10,000 messages of them. It does not
            check the order of arrival. RocketMQ's client spreads over four queues, and compresses nothing.
            The clients are {libraries}."""),
    ]


def replace_section(page, results, picture):
    """The page with its marked section made anew from these results. `picture` is a file name, or None."""
    image = picture and f"![Messages a second, by workload and broker]({picture})"
    parts = [BEGIN, image, *_method(results), figures(results), END]
    return SECTION.sub(lambda _: "\n\n".join(filter(None, parts)), page)
