"""Lays out charts as SVG paths. A step is 1 wide and the plot 100 high; the page stretches it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from qworker.admin.history import Percentiles, Stats
from qworker.util.durations import human

_OUTCOMES = ("succeeded", "retrying", "interrupted", "cancelled", "failed")
_SPANS = (0.00001, 0.0001, 0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 86400, 30 * 86400)


class Chart(NamedTuple):
    paths: dict[str, str]
    ticks: list[str]  # evenly spaced, from the top
    captions: list[str]  # one for each step


def runs(steps: Sequence[Stats]) -> Chart:
    """Stacked bars."""
    counts = [{name: getattr(step, name) for name in _OUTCOMES} for step in steps]
    tick = _round_up(max(sum(each.values()) for each in counts) / 4)
    paths = dict.fromkeys(_OUTCOMES, "")
    for x, each in enumerate(counts):
        y = 100.0
        for name, count in each.items():
            if count:
                # One failure among thousands of runs must still show.
                height = max(count / tick * 25, 0.7)
                paths[name] += f"M{x + 0.14:.2f} {y:.1f}v-{height:.1f}h.72V{y:.1f}z"
                y -= height
    captions = [", ".join(f"{n:,} {name}" for name, n in each.items() if n) for each in counts]
    return Chart(paths, [_compact(tick * n) for n in range(4, -1, -1)], captions)


def percentiles(steps: Sequence[Percentiles | None]) -> Chart:
    """Lines on a roughly logarithmic scale, broken where nothing ran."""
    known = [step for step in steps if step] or [Percentiles(0.01, 0, 1)]
    low, high = min(step.p50 for step in known), max(step.p99 for step in known)
    first = sum(span <= low for span in _SPANS) - 1
    scale = _SPANS[first : max(sum(span < high for span in _SPANS), first + 1) + 1]
    paths = dict.fromkeys(Percentiles.__struct_fields__, "")
    for x, step in enumerate(steps):
        for name in paths if step else ():
            point = f"{x + 0.5} {100 - 100 * _position(getattr(step, name), scale):.1f}"
            paths[name] += f"L{point}" if x and steps[x - 1] else f"M{point}h.01"
    captions = [
        ", ".join(f"{name} {human(getattr(step, name))}" for name in paths) if step else ""
        for step in steps
    ]
    return Chart(paths, [human(span) for span in reversed(scale)], captions)


def sparkline(values: Sequence[int]) -> str:
    peak = max(values) or 1
    return "M" + "L".join(f"{x} {95 - 90 * value // peak}" for x, value in enumerate(values))


def _position(value: float, scale: Sequence[float]) -> float:
    below = min(sum(span <= value for span in scale), len(scale) - 1) - 1
    within = math.log(value / scale[below], scale[below + 1] / scale[below])
    return (below + within) / (len(scale) - 1)


def _round_up(value: float) -> int:
    power: int = 10 ** int(math.log10(max(value, 1)))
    sizes = (power * tenths // 10 for tenths in (10, 15, 20, 25, 30, 40, 50, 60, 80, 100))
    return next(size for size in sizes if size >= value)


def _compact(count: int) -> str:
    if count >= 1_000_000:
        return f"{count / 1_000_000:g}M"
    return f"{count / 1000:g}k" if count >= 1000 else str(count)
