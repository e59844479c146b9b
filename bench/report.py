"""Sums up the rounds of a workload, and prints results as a Markdown table."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bench.measures import WHELK, Figure
from bench.workloads import Workload

SATURATED = 0.9


class Series(NamedTuple):
    """What one side gave under one setting, round by round."""

    side: str
    setting: str
    figures: list[Figure]

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.side, self.setting]))

    @property
    def values(self) -> list[float]:
        return sorted(figure.value for figure in self.figures)

    @property
    def median(self) -> float:
        return statistics.median(self.values)


class Result(NamedTuple):
    workload: Workload
    series: list[Series]

    def best(self) -> dict[str, Series]:
        """Each side under its best setting."""
        choose = max if self.workload.measure.more_is_better else min
        return {
            side: choose((s for s in self.series if s.side == side), key=lambda s: s.median)
            for side in dict.fromkeys(series.side for series in self.series)
        }

    def ratio(self, peer: str) -> float | None:
        best = self.best()
        return best[WHELK].median / best[peer].median if best[peer].median else None


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _spread(series: Series) -> str:
    return f"{number(series.median)} ({number(series.values[0])} to {number(series.values[-1])})"


def _verdict(result: Result, peer: str) -> str:
    target, ratio = result.workload.targets.get(peer), result.ratio(peer)
    if target is None or ratio is None:
        return ""
    more = result.workload.measure.more_is_better
    met = ratio >= target if more else ratio <= target
    return (
        f"{'at least' if more else 'at most'} {round(target, 2):g}x: {'met' if met else 'MISSED'}"
    )


def _rows(result: Result) -> Iterator[list[str]]:
    best = result.best()
    whelk = best.pop(WHELK)
    figure = ", ".join(filter(None, [_spread(whelk), whelk.setting]))
    ours = [result.workload.title, result.workload.measure.unit, figure]
    limit = result.workload.limit
    if limit is not None:
        verdict = "met" if whelk.median < limit else "MISSED"
        yield [*ours, "", "", "", f"under {number(limit)}: {verdict}"]
    for peer, series in best.items():
        ratio = result.ratio(peer)
        shown = "" if ratio is None else f"{ratio:.2f}x"
        yield [*ours, series.name, _spread(series), shown, _verdict(result, peer)]
        ours = [""] * len(ours)
    for peer in result.workload.targets.keys() - best.keys():
        yield [*ours, peer, "not run", "", ""]


def _caveats(result: Result) -> Iterator[str]:
    for side, series in result.best().items():
        shares = [figure.server_busy for figure in series.figures if figure.server_busy is not None]
        if shares and statistics.median(shares) < SATURATED:
            yield (
                f"{result.workload.title}: {side} had only {statistics.median(shares):.0%} of its "
                "CPU, so the load generator or another program held it back."
            )
        shares = [f.generator_busy for f in series.figures if f.generator_busy is not None]
        if shares and statistics.median(shares) > SATURATED:
            yield (
                f"{result.workload.title}: against {side} the load generator used "
                f"{statistics.median(shares):.0%} of its CPU, so that figure may be its limit."
            )


def table(results: Sequence[Result]) -> str:
    rows = [["Work", "Unit", "whelk", "Peer", "Its figure", "Ratio", "Target"]]
    rows += [row for result in results for row in _rows(result)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    caveats = [caveat for result in results for caveat in _caveats(result)]
    return "\n".join([*lines, "", *caveats]).rstrip()
