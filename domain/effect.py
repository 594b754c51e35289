"""The difference that a treatment makes to a pass rate, from paired trials."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

from typing_extensions import TypedDict

from .tally import UNKNOWN, Result, Span, Z


class Pair(NamedTuple):
    scenario_id: int
    treated: Result
    baseline: Result


class Effect(TypedDict):
    """`effect` is the lower of `bounds`, which take every unknown result at its worst and best.

    `interval` adds sampling error to them, at 95%, and needs two scenarios. `paired_effect` is
    over the `pairs` with two verdicts alone. `helped` and `hurt` count those that differ.
    """

    effect: float
    bounds: Span
    interval: Span | None
    scenarios: int
    pairs: int
    unpaired_trials: int
    paired_effect: float | None
    helped: int
    hurt: int


def effect_of(pairs: Sequence[Pair]) -> Effect:
    worst, best = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    known: list[int] = []
    for scenario_id, treated, baseline in pairs:
        difference = (treated == "passed") - (baseline == "passed")
        worst[scenario_id].append(difference - (baseline in UNKNOWN))
        best[scenario_id].append(difference + (treated in UNKNOWN))
        if treated not in UNKNOWN and baseline not in UNKNOWN:
            known.append(difference)
    low, high = (sum(map(sum, side.values())) / len(pairs) for side in (worst, best))
    interval = None
    if len(worst) > 1:
        below, above = _margin(list(worst.values())), _margin(list(best.values()))
        interval = max(-1.0, low - below), min(1.0, high + above)
    return {
        "effect": low,
        "bounds": (low, high),
        "interval": interval,
        "scenarios": len(worst),
        "pairs": len(known),
        "unpaired_trials": 2 * (len(pairs) - len(known)),
        "paired_effect": fmean(known) if known else None,
        "helped": known.count(1),
        "hurt": known.count(-1),
    }


def _margin(scenarios: list[list[int]]) -> float:
    """Half the interval of the mean difference: a jackknife that leaves out whole scenarios."""
    differences = [difference for scenario in scenarios for difference in scenario]
    total, count, freedom = sum(differences), len(differences), len(scenarios) - 1
    shifts = [(total - sum(one)) / (count - len(one)) - total / count for one in scenarios]
    if not any(shifts):
        # Scenarios that all agree show no spread, and their repeats may be mere copies.
        return _margin_if_independent(differences, len(scenarios))
    variance = sum(shift**2 for shift in shifts) * freedom / len(scenarios)
    jackknife = student_t(freedom) * math.sqrt(variance)
    return max(jackknife, _margin_if_independent(differences, count))


def _margin_if_independent(differences: list[int], count: int) -> float:
    """For `count` such pairs, with half a pair added to each of the four kinds (Agresti-Min)."""
    up, down = (differences.count(way) / len(differences) * count + 0.5 for way in (1, -1))
    return Z * math.sqrt(up + down - (up - down) ** 2 / (count + 2)) / (count + 2)


@cache
def student_t(freedom: int) -> float:
    """The 97.5% quantile, by bisection on the finite series that whole degrees of freedom have."""
    low, high, odd = 0.0, math.pi / 2, freedom % 2
    for _ in range(50):
        angle = (low + high) / 2
        series, term = 0.0, math.sin(angle) * math.cos(angle) ** odd
        for index in range(odd + 1, freedom, 2):
            series += term
            term *= math.cos(angle) ** 2 * index / (index + 1)
        within = (angle + series) * 2 / math.pi if odd else series
        low, high = (angle, high) if within < 0.95 else (low, angle)
    return math.sqrt(freedom) * math.tan(low)
