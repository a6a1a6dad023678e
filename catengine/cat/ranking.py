"""Items sorted beforehand by their information, so that a step need look at only the first few."""

import math
from collections.abc import Sequence

import numpy as np

from catengine.cat.state import Ranking
from catengine.compute.arrays import Array, Floats
from catengine.compute.jit import helper
from catengine.irt.models import Parameters, information_bend, precision_curves

N_STRETCHES = 200
_REACH = 5  # prior SDs on each side; a θ beyond them makes the step look at every item
_ROUNDING = 1e-6  # covers single precision, and ties
_LEAST_BOUND = 1e-30  # single precision would round much less to 0


def _ranked(items: Parameters, edges: Floats) -> tuple[Array, Array]:
    """Return one scale's part of `Ranking.items` and of `Ranking.bounds`."""
    information = precision_curves(items, edges).information.T
    at_ends = np.maximum(information[:-1], information[1:])
    width = edges[1] - edges[0] if len(edges) > 1 else 0.0
    # Between two points, a function whose second derivative is at least −c rises by at most c h² / 8.
    log_rise = np.minimum(information_bend(items) * width**2 / 8, 700) + _ROUNDING
    bounds = np.clip(at_ends * np.exp(log_rise), _LEAST_BOUND, 1e30).astype(np.float32, order="C")
    in_bank_order = np.arange(len(items.a))
    # Positive floats are ordered as their bits are. Sorting those with the item attached is faster than `argsort`.
    keys = np.sort(in_bank_order - (bounds.view(np.int32).astype(np.int64) << 16), axis=1)
    falling = (-(keys >> 16)).astype(np.int32).view(np.float32)
    ranked = np.vstack([keys & 0xFFFF, in_bank_order], dtype=np.int16)
    return ranked, np.vstack([falling, np.full(len(items.a), np.inf)], dtype=np.float32)


def ranking_of(scales: Sequence[Parameters], mean: float, sd: float, n_stretches: int = N_STRETCHES) -> Ranking:
    """Rank each scale's items around a prior. With no stretches, there is only the bank's order."""
    edges = np.linspace(mean - _REACH * sd, mean + _REACH * sd, n_stretches + 1)
    items, bounds = zip(*(_ranked(scale, edges) for scale in scales), strict=True)
    width = 2 * _REACH * sd / max(n_stretches, 1)
    return Ranking(
        np.ascontiguousarray(np.hstack(items)), np.ascontiguousarray(np.hstack(bounds)), float(edges[0]), width
    )


@helper
def stretch_of(ranking: Ranking, theta: float) -> int:
    """Return the row of the ranking that holds θ, or the last if none does."""
    n_stretches = len(ranking.items) - 1
    place = (theta - ranking.lowest_theta) / ranking.stretch_width
    return math.floor(place) if 0 <= place < n_stretches else n_stretches


@helper
def nearest_stretch(ranking: Ranking, theta: float) -> int:
    """Return the row of the ranking that holds θ, or else the nearest."""
    place = (theta - ranking.lowest_theta) / ranking.stretch_width
    return math.floor(min(max(place, 0.0), len(ranking.items) - 2.0))
