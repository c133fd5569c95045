"""The Markdown for the docs, from a list of trials."""

from bench.gaps.clients import CLIENTS, SIDES
from bench.gaps.systems import SYSTEMS
from bench.gaps.trial import FAULTS

TARGET_SECONDS = {"kill": 0.5, "freeze": 3, "cut": 3, "restart": 0.5}
COUNTS = {"errors": "error", "exits": "exit", "lost": "lost", "late": "late", "duplicates": "duplicate"}


def cell(runs, limit=None):
    """The worst of each figure. The gap is bold if it reaches the limit."""
    if not runs:
        return ""
    worst = max(runs, key=lambda run: (not run["resumed"], run["gap"]))
    text = f"{worst['gap']:.2f}" if worst["gap"] < 10 else f"{worst['gap']:.0f}"
    text = text if worst["resumed"] else f"over {text}"
    if limit is not None and (worst["gap"] >= limit or not worst["resumed"]):
        text = f"**{text}**"
    counts = {key: max(run[key] for run in runs) for key in COUNTS}
    if not worst["resumed"]:
        del counts["lost"]  # they may yet come
    if worst["waited_for_healing"]:
        text += " †"
        del counts["late"]
    notes = [f"{n} {COUNTS[key] if n == 1 else key}" for key, n in counts.items() if n > 0]
    return text + (f" ({', '.join(notes)})" if notes else "")


def _rows(name, trials):
    system = SYSTEMS[name]
    by_fault = {fault: [trial for trial in trials if trial["fault"] == fault] for fault in FAULTS}
    probe = [cell([trial["probe"] for trial in its]) for its in by_fault.values()]
    yield [system.title, "the probe", "", "", *probe]
    for key, client in CLIENTS.items():
        for side in SIDES:
            delay = getattr(client, f"{side}_delay")
            cells = [
                cell(
                    [trial["clients"][key][side] for trial in its if key in trial["clients"]],
                    delay + TARGET_SECONDS[fault] if system.has_targets else None,
                )
                for fault, its in by_fault.items()
            ]
            if any(cells):
                yield ["", client.title if side == "producer" else "", side, f"{delay:g}", *cells]


def _table(heads, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def markdown(trials):
    by_system = {name: its for name in SYSTEMS if (its := [t for t in trials if t["system"] == name])}
    setups = [
        [f"{SYSTEMS[n].title} ({its[-1]['version']})", SYSTEMS[n].setup] for n, its in by_system.items()
    ]
    gaps = [row for name, its in by_system.items() for row in _rows(name, its)]
    legend = (
        "Gaps are in seconds, and include the client's own delay. Bold ones miss TandemQ's target. A † ended "
        "only after the fault was\nhealed, and so did the wait of a late message."
    )
    heads = ["broker", "client", "side", "own delay", *FAULTS.values()]
    return "\n\n".join([_table(["broker", "behind one address"], setups), legend, _table(heads, gaps)])
