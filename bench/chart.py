"""Draws results as an SVG: a panel of bars for each workload with a target against a peer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape

from bench.measures import TRITON, WHELK
from bench.merlin import UNSCALED
from bench.report import Result, number

COLUMNS, PANEL_WIDTH, MARGIN = 2, 420, 20
LABEL_WIDTH, BAR_WIDTH, LINE = 52, 230, 22
INK, FAINT = "#1f2328", "#59636e"
COLOURS = {WHELK: "#0969da", TRITON: "#8c959f"}
OTHER_COLOUR = "#c8d1da"


def _text(x: float, y: float, content: str, colour: str = INK, bold: bool = False) -> str:
    weight = ' font-weight="600"' if bold else ""
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{colour}"{weight}>{escape(content)}</text>'


def _panel(result: Result, left: float, top: float) -> Iterator[str]:
    measure, best = result.workload.measure, result.best()
    unit = measure.unit if measure.more_is_better else f"{measure.unit}, less is better"
    yield _text(left, top + 14, f"{result.workload.title} ({unit})", bold=True)
    scale = BAR_WIDTH / (max(series.values[-1] for series in best.values()) or 1)
    x = left + LABEL_WIDTH
    rivals = [side for side in (TRITON, *result.workload.targets) if side in best]
    ratio = result.ratio(rivals[0]) if rivals else None
    for index, (side, series) in enumerate(best.items(), start=1):
        y = top + index * LINE
        low, high = (x + scale * series.values[end] for end in (0, -1))
        width, colour = scale * series.median, COLOURS.get(side, OTHER_COLOUR)
        label = number(series.median)
        if side == WHELK and ratio:
            label += f" ({ratio:.{1 if ratio >= 2 else 2}f}x)"
        yield _text(left, y + 13, side)
        yield f'<rect x="{x}" y="{y}" width="{width:.1f}" height="17" fill="{colour}"/>'
        yield f'<path d="M{low:.1f} {y + 8.5}H{high:.1f}" stroke="{INK}"/>'
        yield _text(high + 6, y + 13, label, bold=side == WHELK)


def svg(results: Sequence[Result], caption: Sequence[str]) -> str:
    shown = [result for result in results if result.workload.targets.keys() - {UNSCALED}]
    parts: list[str] = []
    top = MARGIN
    for first in range(0, len(shown), COLUMNS):
        row = shown[first : first + COLUMNS]
        for column, result in enumerate(row):
            parts += _panel(result, MARGIN + column * PANEL_WIDTH, top)
        top += (1 + max(len(result.best()) for result in row)) * LINE + 14
    for line in caption:
        parts.append(_text(MARGIN, top + 13, line, FAINT))
        top += 18
    size = f'width="{2 * MARGIN + COLUMNS * PANEL_WIDTH}" height="{top + MARGIN}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>", ""])
