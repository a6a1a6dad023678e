"""A plan as JSON, for the step that a static file runs in the browser (``assets/static/step.js``)."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from catengine.cat.plan import Plan
from catengine.cat.sampling import refuse_sampling
from catengine.cat.state import EXACT_RANGE, LEAVES, SHORT_RANGE, TAIL, TIE
from catengine.cat.stop import Z95
from catengine.cat.totals import NEGLIGIBLE
from catengine.errors import InputError

# Those that the script has.
_SELECTORS = {"mfi", "mfi-cut", "mpwi", "mepv", "klp", "band", "fixed", "two-stage"}


def _as_json(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _as_json(field) for name, field in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return None if isinstance(value, float) and math.isnan(value) else value


def _refuse_what_the_script_lacks(plan: Plan) -> None:
    refuse_sampling(plan.protocol, "A static file")
    if constraints := plan.protocol.constraints:
        raise InputError(f"A static file cannot follow '{constraints[0]}'. Use 'catengine serve'.")
    if plan.protocol.is_random:
        raise InputError(
            "A static file cannot pick items at random. Remove the randomness from the protocol, or use "
            "'catengine serve'."
        )
    if plan.protocol.select.kind not in _SELECTORS:
        raise InputError(f"A static file cannot use {plan.protocol.select.kind}. Use 'catengine serve'.")


def static_plan(plan: Plan) -> dict[str, Any]:
    """Return one scale's rules as numbers, and its items. The browser works out the tables of probabilities itself."""
    scale = plan.scale
    _refuse_what_the_script_lacks(plan)
    select, stop = plan.full_length_arrays.select, plan.full_length_arrays.stop
    items = [
        item.model_dump(include={"id", "a", "b", "lower", "upper", "model"})
        | {"codes": list(item.codes_by_level), "categories": item.categories, "category_levels": item.category_levels}
        for item in plan.bank.items
    ]
    numbers = {
        "items": items,
        "nodes": scale.tables.nodes,
        "log_prior": scale.tables.log_prior,
        "floor_share": scale.tables.floor_share,
        "has_one_peak": scale.tables.has_one_peak,
        "estimator": plan.protocol.estimator,
        "select": {
            "kind": plan.protocol.select.kind,
            "start_theta": select.start_theta,
            "from_prior": select.from_prior,
            "opening": select.opening,
            "gate": scale.gate,
            "gated": scale.gated,
            "blocks": scale.blocks,
            "routes": select.routes,
            "area": select.area,
            "shares": select.shares.ravel(),
            "enemies": select.enemies,
        },
        "stop": asdict(scale.rules)
        | {"above": stop.above[0], "sprt": stop.sprt, "glr": stop.glr, "tree": stop.tree, "card": stop.card},
        "leaves": LEAVES,
        "bands": scale.bands,
        "limits": {
            "tie": TIE,
            "tail": TAIL,
            "z": Z95,
            "negligible": NEGLIGIBLE,
            "exact_range": EXACT_RANGE,
            "exact_selection": SHORT_RANGE,
        },
    }
    return dict(_as_json(numbers))
