"""Sums up the rounds of a workload, and prints results as a Markdown table."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from bench.measures import MLSERVER, TRITON, WHELK, Figure
from bench.workloads import Workload

SATURATED = 0.9
RIVALS = (TRITON, MLSERVER)
# Ranges of a few turns understate the noise, so medians this close count as level too.
LEAST_NOISE = 0.03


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

    def typical(self, read: Callable[[Figure], float | None]) -> float | None:
        values = [value for value in map(read, self.figures) if value is not None]
        return statistics.median(values) if values else None

    @property
    def details(self) -> dict[str, float]:
        names = self.figures[0].details
        return {name: statistics.median(f.details[name] for f in self.figures) for name in names}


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

    def is_behind(self, peer: str) -> bool:
        """By more than the noise: most of whelk's turns are worse than the peer's worst."""
        ours, theirs = (self.best()[side] for side in (WHELK, peer))
        if self.workload.measure.more_is_better:
            return ours.median < min(theirs.values[0], theirs.median * (1 - LEAST_NOISE))
        return ours.median > max(theirs.values[-1], theirs.median * (1 + LEAST_NOISE))

    def has_no_chance(self, side: str) -> bool:
        """A rival without a target, whose best turn is not half as good as whelk's worst."""
        if side not in RIVALS or side in self.workload.targets:
            return False
        ours, theirs = self.best()[WHELK].values, self.best()[side].values
        if self.workload.measure.more_is_better:
            return 2 * theirs[-1] < ours[0]
        return theirs[0] > 2 * ours[-1]

    def contenders(self) -> list[Series]:
        """Without the settings whose best turn is worse than the worst of their side's best."""
        best, more = self.best(), self.workload.measure.more_is_better
        return [
            s
            for s in self.series
            if (
                s.values[-1] >= best[s.side].values[0]
                if more
                else s.values[0] <= best[s.side].values[-1]
            )
        ]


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


def _own_verdict(result: Result) -> str:
    limit, figure = result.workload.limit, result.best()[WHELK].median
    if limit is None:
        return ""
    more = result.workload.measure.more_is_better
    met = figure >= limit if more else figure < limit
    return f"{'at least' if more else 'under'} {number(limit)}: {'met' if met else 'MISSED'}"


def _rows(result: Result) -> Iterator[list[str]]:
    best = result.best()
    whelk = best.pop(WHELK)
    figure = ", ".join(filter(None, [_spread(whelk), whelk.setting]))
    ours = [result.workload.title, result.workload.measure.unit, figure]
    peers = []
    for peer, series in best.items():
        ratio = result.ratio(peer)
        shown = "" if ratio is None else f"{ratio:.2f}x"
        peers.append([series.name, _spread(series), shown, _verdict(result, peer)])
    peers += [[peer, "not run", "", ""] for peer in result.workload.targets if peer not in best]
    first, *others = peers or [[""] * 4]
    first[-1] = "; ".join(filter(None, [_own_verdict(result), first[-1]]))
    yield [*ours, *first, result.workload.bound]
    yield from (["", "", "", *peer, ""] for peer in others)


def _caveats(result: Result) -> Iterator[str]:
    for side, series in result.best().items():
        server = series.typical(lambda figure: figure.server_busy)
        generator = series.typical(lambda figure: figure.generator_busy)
        if server is not None and server < SATURATED:
            yield (
                f"{result.workload.title}: {side} had only {server:.0%} of its "
                "CPU, so the load generator or another program held it back."
            )
        elif generator is not None and generator > SATURATED:
            yield (
                f"{result.workload.title}: against {side} the load generator used "
                f"{generator:.0%} of its CPU, so that figure may be the generator's limit."
            )


def _details(series: Series) -> str:
    return "; ".join(f"{name}: {number(value)}" for name, value in series.details.items())


def _standing(results: Sequence[Result]) -> list[str]:
    met = [(result, peer) for result in results for peer in RIVALS if peer in result.best()]
    behind = [
        f"BEHIND {peer} by more than the noise: {result.workload.title}."
        for result, peer in met
        if result.is_behind(peer)
    ]
    rivals = " or ".join(dict.fromkeys(peer for _, peer in met))
    return behind or ([f"No row is behind {rivals} by more than the noise."] if met else [])


def table(results: Sequence[Result]) -> str:
    rows = [["Work", "Unit", "whelk", "Peer", "Its figure", "Ratio", "Target", "Bound by"]]
    rows += [row for result in results for row in _rows(result)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    notes = _standing(results)
    for result in results:
        detailed = (series for series in result.best().values() if series.details)
        notes += (f"{result.workload.title}, {s.name}. {_details(s)}." for s in detailed)
        notes += _caveats(result)
    return "\n".join([*lines, "", *(f"- {note}" for note in notes)]).rstrip()
