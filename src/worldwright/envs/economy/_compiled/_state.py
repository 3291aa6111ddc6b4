"""The compiled economy's state. JAX holds a few plain arrays, and the kernel reads their last axes as records."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

Record: TypeAlias = Any  # a NumPy record of one of the dtypes below, read by attribute
Arrays = tuple[np.ndarray, ...]  # Numba dispatches faster on a plain tuple than on a named one
GOODS = ("Stone", "Wood")  # good g lies on the cells whose kind is g + 1


def _record(dtype: str, fields: str) -> Any:
    return np.dtype([(name, dtype) for name in fields.split()])


# `house` and `agent` are an index plus 2, or 0 for nobody, as in the observations.
CELL = _record("i2", "kind stock house agent")
WORKER = _record(
    "f4",
    "row col coin escrow labor utility reward build_payment build_skill builds bonus_gather_prob skill production "
    "baseline last_income last_rate tax_paid taxable_income",
)
HOLDING = _record("f4", "inventory escrow orders bought spent sold earned")
ORDER = _record("i4", "agent is_bid price placed")
BRACKET_ROWS = CUTOFF, FIXED_RATE, RATE, SHOWN_RATE, AVERAGE_RATE, RATE_SUM, OCCUPANCY = range(7)
COUNTS = _record("i4", "time completions rewarded_steps samples stone_orders wood_orders collections")
TOTALS = _record(
    "f4",
    "welfare reward productivity equality equal_productivity weighted_coin weighted_utility labor_cost "
    "effective_rates elasticity earlier_elasticity",
)
# The options that JAX traces, under the names of the environment's attributes.
NUMBERS = _record(
    "f4",
    "isoelastic_eta energy_cost energy_warmup_constant mixing_weight_gini_vs_coin labor_cost labor_exponent "
    "stone_regen_weight wood_regen_weight move_labor collect_labor build_labor payment order_labor",
)


class World(NamedTuple):
    """One economy. In the kernel, an axis that is named after a record above has become that record."""

    cells: Any  # int16[H, W, CELL]
    workers: Any  # float32[n, WORKER]
    holdings: Any  # float32[n, goods, HOLDING]
    orders: Any  # int32[goods, most open at once, ORDER]: in the order of their placing, which settles ties
    history: Any  # float32[goods, prices]
    brackets: Any  # float32[BRACKET_ROWS, brackets]
    samples: Any  # float32[2, samples]: incomes and marginal rates for Saez's formula, in a ring
    counts: Any  # int32[COUNTS]
    totals: Any  # float32[TOTALS]


RECORDS = World(CELL, WORKER, HOLDING, ORDER, None, None, None, COUNTS, TOTALS)


def as_records(array: np.ndarray, record: np.dtype | None) -> np.ndarray:
    """A view of `array` with its last axis as one record."""
    return array if record is None else array.view(record)[..., 0]


def column(record: Any, name: str) -> int:
    """Where a field lies along the last axis."""
    return record.names.index(name)


def fields(array: Any, record: Any) -> dict[str, Any]:
    """The last axis of a JAX or NumPy array, taken apart by name."""
    return {name: array[..., i] for i, name in enumerate(record.names)}
