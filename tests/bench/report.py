"""The results of one invocation as Markdown."""

import math
import re
import statistics
import textwrap

from bench.drivers import JAVA_WINDOW, NATIVE_WINDOW

BEGIN = "<!-- begin: written by tests/bench/run --write -->"
END = "<!-- end: written by tests/bench/run --write -->"
SECTION = re.compile(f"{re.escape(BEGIN)}.*{re.escape(END)}", re.DOTALL)
CLIENT_TITLES = {"native": "native", "amqp": "AMQP", "jms": "JMS", "rocketmq": "RocketMQ"}
KEPT_UP = 0.95  # of the fixed rate
KILL_GAP_GOAL_MS = 50
RATIO_GOAL = 2
FLOOR_GOAL_PIPELINED = 0.75
FLOOR_GOAL_ONE_IN_FLIGHT = 0.9


def rate(run):
    return run["messages_per_second"]


def cpu_per_million(run):
    return run["cpu_seconds"] / run["messages"] * 1e6


def peak_mib(run):
    return sum(run["peak_rss_bytes"]) / (1 << 20)


def client_cpu_us(run):
    return run["driver_cpu_seconds"] / run["messages"] * 1e6


def busiest_thread_share(run):
    return run["driver_busiest_thread_seconds"] / run["seconds"]


def confirm_p99(run):
    return run["confirm_latency_ms"]["p99"]


def median(measure, runs):
    return statistics.median(map(measure, runs))


def number(value):
    """Three significant digits, and no exponent."""
    if value in (0, math.inf):
        return "0" if value == 0 else "any"
    decimals = 2 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def spread(values):
    values = list(values)
    middle = number(statistics.median(values))
    return middle if len(values) == 1 else f"{number(min(values))} / **{middle}** / {number(max(values))}"


def _cells(results, **wanted):
    return [cell for cell in results["cells"] if wanted.items() <= cell.items()]


def _unpaced(results):
    return {name: workload for name, workload in results["workloads"].items() if not workload["rate"]}


def contender(results, cell):
    title = results["systems"][cell["system"]]["title"]
    return f"{title}, {CLIENT_TITLES[cell['client']]}" if cell["system"] == "tandemq" else title


def _table(head, rows):
    lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows)]
    return "\n".join(lines) if rows else None


def _paragraph(text):
    return textwrap.fill(" ".join(text.split()), 120, break_on_hyphens=False)


def _yes(holds):
    return "yes" if holds else "no"


def _divide(above, below):
    return above / below if below else math.inf  # a very short run may not reach one tick of CPU


def verdict(ours, peer, floor, client_allows):
    """Whether the goal is met, or else what rules it out. All four are rates."""
    wanted = RATIO_GOAL * peer
    if ours >= wanted:
        return "met"
    if wanted > floor:
        return "twice the peer is above the floor"
    return "the client is the limit" if wanted > client_allows else "no"


def _against_best_peer(results, cell):
    """The columns after the workload and the client."""
    ours, floor = median(rate, cell["runs"]), median(rate, cell["floor"])
    cpu_us, busiest = median(client_cpu_us, cell["runs"]), median(busiest_thread_share, cell["runs"])
    cores_allow = _divide(results["cores"] * 1e6, cpu_us)
    limits = [number(floor), number(cpu_us), number(cores_allow), f"{busiest:.0%}"]
    alike = _cells(results, client=cell["client"], workload=cell["workload"])
    peers = [(median(rate, other["runs"]), other["system"]) for other in alike if other is not cell]
    if not peers:
        return [number(ours), "", "", *limits, "no peer was measured"]
    peer, name = max(peers)
    system = results["systems"][name]
    best = f"{system['title']}{'' if system['syncs'] else ' (no sync)'}: {number(peer)}"
    outcome = verdict(ours, peer, floor, min(cores_allow, _divide(ours, busiest)))
    return [number(ours), best, f"{math.floor(ours / peer * 100) / 100:.2f}", *limits, outcome]


def _peers(results):
    rows = []
    for name, workload in _unpaced(results).items():
        cells = [c for c in _cells(results, system="tandemq", workload=name) if c["client"] != "native"]
        for cell in cells:
            title = workload["title"] if cell is cells[0] else ""
            rows.append([title, CLIENT_TITLES[cell["client"]], *_against_best_peer(results, cell)])
    head = ["messages a second", "client", "TandemQ", "best peer", "ratio", "floor"]
    head += ["client's CPU, µs a message", "client alone allows", "its busiest thread", "twice the peer"]
    return _table(head, rows)


def _native(results):
    rows = []
    for name, workload in _unpaced(results).items():
        for cell in _cells(results, client="native", workload=name):
            sides = cell["runs"], cell["floor"]
            ours, floor = (median(rate, runs) for runs in sides)
            goal = FLOOR_GOAL_ONE_IN_FLIGHT if workload["in_flight"] == 1 else FLOOR_GOAL_PIPELINED
            share = [number(ours / floor), f"{goal:g}", _yes(ours / floor >= goal)]
            cpu = "; ".join(number(median(cpu_per_million, runs)) for runs in sides)
            rows.append([workload["title"], number(ours), spread(map(rate, cell["floor"])), *share, cpu])
    head = [
        "messages a second",
        "native",
        "floor",
        "share",
        "goal",
        "met",
        "CPU s per million: native; floor",
    ]
    return _table(head, rows)


def _rate_and_cpu(runs):
    rates = list(map(rate, runs))
    middle = statistics.median(rates)
    scatter = f" ±{max(abs(each / middle - 1) for each in rates):.0%}" if len(runs) > 1 else ""
    return f"**{number(middle)}**{scatter}; {number(median(cpu_per_million, runs))}"


def _throughput(results):
    workloads = _unpaced(results)
    contenders = {}
    for cell in results["cells"]:
        if cell["workload"] in workloads:
            contenders.setdefault(contender(results, cell), {})[cell["workload"]] = cell["runs"]
    rows = []
    for title, measured in contenders.items():
        columns = [_rate_and_cpu(measured[name]) if name in measured else "" for name in workloads]
        rows.append(
            [title, *columns, number(max(peak_mib(run) for runs in measured.values() for run in runs))]
        )
    titles = [workload["title"] for workload in workloads.values()]
    return _table(["**messages a second**; CPU s per million", *titles, "peak MiB"], rows)


def _latency_row(title, runs, wanted):
    def percentile(until, key):
        key_of_run = f"{until}_latency_ms"
        return number(median(lambda run: run[key_of_run][key], runs)) if key_of_run in runs[0] else ""

    slowest = min(map(rate, runs))
    note = f" (fell behind, to {number(slowest)} a second)" if slowest < KEPT_UP * wanted else ""
    confirm = [percentile("confirm", "p50"), spread(map(confirm_p99, runs)), percentile("confirm", "p99.9")]
    delivery = [percentile("delivery", "p50"), percentile("delivery", "p99")]
    return [title + note, *confirm, *delivery, number(median(cpu_per_million, runs))]


def _latency(results):
    cells = _cells(results, workload="latency")
    if not cells:
        return None
    wanted = results["workloads"]["latency"]["rate"]
    peers = [c for c in cells if c["system"] != "tandemq" and results["systems"][c["system"]]["syncs"]]
    best = min((median(confirm_p99, peer["runs"]) for peer in peers), default=None)
    rows = []
    for cell in cells:
        is_judged = peers and cell["system"] == "tandemq"
        outcome = _yes(median(confirm_p99, cell["runs"]) <= best) if is_judged else ""
        rows.append([*_latency_row(contender(results, cell), cell["runs"], wanted), outcome])
    if floor := [run for cell in cells for run in cell.get("floor", ())]:
        rows.append([*_latency_row("the floor", floor, wanted), ""])
    head = [f"ms, at {wanted:,} a second", "confirm: p50", "p99", "p99.9", "delivery: p50", "p99"]
    return _table([*head, "CPU s per million", "confirm's p99 no worse than every peer that syncs"], rows)


def _warm_ups(results):
    if not results["cells"]:
        return None
    seconds = spread(cell["warm_up"]["seconds"] for cell in results["cells"])
    text = f"The warm-up of a workload took {seconds} s"
    if first := results["first_warm_ups"]:
        text += f", after {spread(each['seconds'] for each in first)} s of pipelined load for a Java client"
    cold = {}
    for cell in results["cells"]:
        if not cell["warm_up"]["settled"]:
            titles = cold.setdefault(contender(results, cell), [])
            titles.append(results["workloads"][cell["workload"]]["title"])
    listed = "; ".join(f"{name} ({'; '.join(titles)})" for name, titles in cold.items())
    return _paragraph(f"{text}. " + (f"These had not settled by then: {listed}." if cold else "All settled."))


def _limits(results):
    rows = []
    if samples := results["disk"]:
        rows += [
            ["the disk syncs 4 KiB in, ms", spread(sample["sync_ms"] for sample in samples)],
            ["it syncs a stream at, MB/s", spread(sample["bytes_per_second"] / 1e6 for sample in samples)],
        ]
    if gaps := results["kill_gaps_ms"]:
        goal = f"goal: under {KILL_GAP_GOAL_MS}; met: {_yes(statistics.median(gaps) < KILL_GAP_GOAL_MS)}"
        rows.append([f"native confirms pause after `kill -9` of the master, ms ({goal})", spread(gaps)])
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


def figures(results):
    parts = (_peers, _native, _latency, _throughput, _warm_ups, _limits, _rocketmq_gaps)
    return "\n\n".join(filter(None, (part(results) for part in parts)))


def _method(results):
    libraries = ", ".join(results["clients"].values()) or "`tandemq bench`"
    systems = [
        [f"{s['title']} {s['version']}", s["durability"], s["tuning"]] for s in results["systems"].values()
    ]
    return [
        _paragraph(f"""
            Each broker ran alone with its clients, on loopback and one disk, on {results["machine"]}.
            The load average beforehand was {results["load_average"]:.1f}. A figure is the median of
            {results["runs"]} runs of {results["seconds"]:g} s; three are the least, the **median** and the
            most, and ± is the run furthest from the median. Each workload first warms up, for a bounded time,
            until its rate has stopped rising and the JVMs' compilers are quiet."""),
        _table(["broker", "copies", "tuning"], systems),
        _paragraph(f"""
            Messages are persistent, incompressible, and of 1 KiB unless stated. A rate counts those
            that were confirmed, and received exactly once by every subscriber. The 16 producers have 1
            in flight each. Pipelined and in the fan-out, whose subscribers are durable, a Java client
            has {JAVA_WINDOW:,} in flight and the native one its default window of {NATIVE_WINDOW:,}. Only
            the sends are in transactions. Latency counts from when a send was due. CPU and memory are
            sums over all of a broker's processes, and memory includes what they have kept from earlier
            workloads."""),
        _paragraph(f"""
            One Java program drives every client but the native one, with the same code for TandemQ and
            its peer. Its consumers prefetch up to 2,000 messages, where the native ones prefetch 8,192,
            and acknowledge in batches. Its producers stay within 10,000 messages of them. It does not
            check the order of arrival. RocketMQ's client spreads over four queues, and compresses nothing.
            The clients are {libraries}."""),
        _paragraph("""
            The floor is `tests/bench/floor.c`, run just before each of TandemQ's workloads with the same
            size, window and fan-out: a master that parses nothing forwards what it has read, syncs it, waits
            for its slave's sync and echoes it, one batch at a time. The best peer is the fastest that the
            same client drives, whatever it syncs. "Client alone allows" is the cores divided by the JVM's CPU
            time for a message, against TandemQ. The client is the limit if that, or the rate at which its
            busiest thread would fill a core, is below twice the peer."""),
    ]


def replace_section(page, results, picture):
    """The page with its marked section made anew from these results. `picture` is a file name, or None."""
    image = picture and f"![Messages a second, by workload and broker]({picture})"
    parts = [BEGIN, image, *_method(results), figures(results), END]
    return SECTION.sub(lambda _: "\n\n".join(filter(None, parts)), page)
