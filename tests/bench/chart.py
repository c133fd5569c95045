"""The rates as an SVG picture: a panel of bars for each workload."""

import statistics
from xml.sax.saxutils import escape

from bench import report

COLUMNS = 2
PANEL_WIDTH = 420
LABEL_WIDTH = 135
BAR_WIDTH = 225
ROW_HEIGHT = 18
MARGIN = 16
HEAD_HEIGHT = 26
OURS, THEIRS, FLOOR, INK = "#1f6feb", "#aab2bd", "#e3b341", "#24292f"


def _text(x, y, words, attributes=""):
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def _bars(results, cells):
    """Each as its label, colour and rates. The floor has the window of the first client."""
    rows = [("the floor", FLOOR, cells[0]["floor"])] if "floor" in cells[0] else []
    for cell in cells:
        colour = OURS if cell["system"] == "tandemq" else THEIRS
        rows.append((report.contender(results, cell), colour, cell["runs"]))
    return [(label, colour, list(map(report.rate, runs))) for label, colour, runs in rows]


def _panel(title, bars, left, top):
    yield _text(left, top + 12, title, ' font-weight="bold"')
    scale = BAR_WIDTH / max(max(rates) for _, _, rates in bars)
    axis = left + LABEL_WIDTH
    for row, (label, colour, rates) in enumerate(bars, 1):
        median = statistics.median(rates)
        least, most = axis + min(rates) * scale, axis + max(rates) * scale
        y = top + row * ROW_HEIGHT + 2
        yield _text(axis - 6, y + 10, label, ' text-anchor="end"')
        yield f'<rect x="{axis}" y="{y}" width="{median * scale:.1f}" height="12" fill="{colour}"/>'
        yield f'<path d="M{least:.1f} {y + 6}H{most:.1f}" stroke="{INK}"/>'
        yield _text(most + 5, y + 10, report.number(median))


def draw(results):
    """None if no rate was measured."""
    panels = [
        (workload["title"], _bars(results, cells))
        for name, workload in results["workloads"].items()
        if not workload["rate"] and (cells := [cell for cell in results["cells"] if cell["workload"] == name])
    ]
    if not panels:
        return None
    caption = (
        "Messages a second: the median, with a line from the least to the most. Each panel has its own scale."
    )
    shapes = [_text(MARGIN, MARGIN + 8, caption)]
    top = MARGIN + HEAD_HEIGHT
    for first in range(0, len(panels), COLUMNS):
        line = panels[first : first + COLUMNS]
        for column, (title, bars) in enumerate(line):
            shapes += _panel(title, bars, MARGIN + column * PANEL_WIDTH, top)
        top += (max(len(bars) for _, bars in line) + 1) * ROW_HEIGHT + MARGIN
    width = COLUMNS * PANEL_WIDTH + 2 * MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" '
            f'viewBox="0 0 {width} {top}" font-family="sans-serif" font-size="12" fill="{INK}">',
            f'<rect width="{width}" height="{top}" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
