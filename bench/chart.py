"""Draws results as an SVG: a panel of bars for each row that CHART names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape

from bench.measures import MLSERVER, TRITON, WHELK
from bench.report import Result, number
from bench.workloads import CHART, WORKLOADS

COLUMNS, PANEL_WIDTH, MARGIN = 2, 420, 20
LABEL_WIDTH, BAR_WIDTH, LINE = 62, 220, 19
INK, FAINT = "#1f2328", "#59636e"
COLOURS = {WHELK: "#0969da", TRITON: "#6e7781", MLSERVER: "#a5aeb8"}
OTHER_COLOUR = "#d8dee4"
LEGEND = (
    "Ratios are to Triton, where it ran. "
    "nginx, the kernel and the engine each do only a part of the work, and show a limit."
)


def _text(x: float, y: float, content: str, colour: str = INK, bold: bool = False) -> str:
    weight = ' font-weight="600"' if bold else ""
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{colour}"{weight}>{escape(content)}</text>'


def _panel(result: Result, left: float, top: float) -> Iterator[str]:
    measure, best = result.workload.measure, result.best()
    unit = measure.unit if measure.more_is_better else f"{measure.unit}, less is better"
    yield _text(left, top + 13, f"{result.workload.title} ({unit})", bold=True)
    scale = BAR_WIDTH / (max(series.values[-1] for series in best.values()) or 1)
    x = left + LABEL_WIDTH
    rivals = [side for side in (TRITON, *result.workload.targets) if side in best]
    ratio = result.ratio(rivals[0]) if rivals and result.workload.limit is None else None
    for index, (side, series) in enumerate(best.items(), start=1):
        y = top + index * LINE
        low, high = (x + scale * series.values[end] for end in (0, -1))
        width, colour = scale * series.median, COLOURS.get(side, OTHER_COLOUR)
        label = number(series.median)
        if side == WHELK and ratio:
            label += f" ({ratio:.{1 if ratio >= 2 else 2}f}x)"
        yield _text(left, y + 12, side)
        yield f'<rect x="{x}" y="{y}" width="{width:.1f}" height="15" fill="{colour}"/>'
        yield f'<path d="M{low:.1f} {y + 7.5}H{high:.1f}" stroke="{INK}"/>'
        yield _text(high + 6, y + 12, label, bold=side == WHELK)


def _heading(text: str, top: float) -> Iterator[str]:
    yield _text(MARGIN, top + 12, text.upper(), FAINT, bold=True)
    yield f'<path d="M{MARGIN} {top + 18.5}h{COLUMNS * PANEL_WIDTH}" stroke="{OTHER_COLOUR}"/>'


def svg(results: Sequence[Result], caption: Sequence[str]) -> str:
    parts: list[str] = []
    top = MARGIN
    for heading, names in CHART.items():
        shown = [r for name in names for r in results if r.workload is WORKLOADS[name]]
        if shown:
            parts += _heading(heading, top)
            top += 26
        for first in range(0, len(shown), COLUMNS):
            row = shown[first : first + COLUMNS]
            for column, result in enumerate(row):
                parts += _panel(result, MARGIN + column * PANEL_WIDTH, top)
            top += (1 + max(len(result.best()) for result in row)) * LINE + 10
    for line in (LEGEND, *caption):
        parts.append(_text(MARGIN, top + 13, line, FAINT))
        top += 18
    size = f'width="{2 * MARGIN + COLUMNS * PANEL_WIDTH}" height="{top + MARGIN}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>", ""])
