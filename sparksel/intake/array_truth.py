"""Truth, groups and sides that are given as arrays, as the columns that a table would have."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from sparksel.arrays import Bools
from sparksel.errors import InputError
from sparksel.intake import arrow
from sparksel.intake.facts import split_in_words
from sparksel.settings import Settings

PER_ROW = ("group", "split", "reviewed")
"""With arrays, these settings are arrays too, not names of columns."""


def flags(what: str, values: Any, shape: tuple[int, ...] | None = None) -> Bools:
    if isinstance(values, list | tuple) and len({np.shape(row) for row in values}) > 1:
        raise InputError(f"The rows of {what} differ in length; give a 0 or 1 for every label.")
    values = values.toarray() if sparse.issparse(values) else np.asarray(values)
    if values.ndim != 2 or values.shape != (shape or values.shape) or not values.size:
        raise InputError(f"{what} has the shape {values.shape}, but must be rows × labels.")
    if len(wrong := np.argwhere(~np.isin(values, (0, 1)))):
        row, label = wrong[0]
        raise InputError(f"{what}[{row}, {label}] is {values[row, label]}, but must be 0 or 1.")
    return np.asarray(values == 1)


def columns(truth: Bools, per_row: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    own = {"labels": arrow.named(truth, settings.label_names)}
    if "reviewed" in per_row:
        reviewed = flags("reviewed", per_row["reviewed"], truth.shape)
        own["reviewed"] = arrow.named(reviewed, settings.label_names)
    given = {name: np.asarray(per_row[name]) for name in ("group", "split") if name in per_row}
    for name, values in given.items():
        if values.shape != (len(truth),):
            raise InputError(
                f"{name} has the shape {values.shape}, but there are {len(truth)} rows."
            )
    if "group" in given:
        own["group"] = given["group"].astype(str)
    if "split" in given:
        split = given["split"]
        if split.dtype != bool and (wrong := set(split.tolist()) - {"train", "test"}):
            raise InputError(f"split holds {wrong.pop()!r}, but must be train, test or booleans.")
        own["test"] = split if split.dtype == bool else split == "test"
        if "group" in given:
            own["leaks"] = own["test"] & np.isin(own["group"], own["group"][~own["test"]])
    return own


def split_of(per_row: Mapping[str, Any], settings: Settings, test: str | None = None) -> str:
    """Which rows are the test rows, in words."""
    given = {name: f"the array {name}" for name in ("group", "split") if name in per_row}
    named = replace(settings, group=given.get("group"), split=given.get("split"))
    return split_in_words(named, test)
