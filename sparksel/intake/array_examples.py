"""Features and truth that are given as arrays, as the rows that a table would have."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from sparksel.arrays import Bools, Matrix
from sparksel.errors import InputError
from sparksel.intake import array_truth, arrow, examples, members
from sparksel.intake.arrow import Batch
from sparksel.intake.features import FeatureSpec
from sparksel.intake.findings import listed
from sparksel.intake.packed import FEATURES
from sparksel.intake.surveyed import Origin
from sparksel.settings import Settings

_ROWS = pa.schema(
    {
        "id": pa.string(),
        "labels": pa.list_(pa.string()),
        "reviewed": pa.list_(pa.string()),
        "group": pa.string(),
        "test": pa.bool_(),
        "leaks": pa.bool_(),
        "flaw": pa.null(),
        **dict(zip(FEATURES.names, FEATURES.types, strict=True)),
    }
)


def holds_arrays(data: Any) -> bool:
    """Whether these rows are the pair (features, truth), or an attempt at it."""
    return isinstance(data, tuple | np.ndarray) or sparse.issparse(data)


def read(
    data: Any, test: Any, per_row: Mapping[str, Any], settings: Settings
) -> tuple[Batch, Origin, Settings]:
    """The rows, and the settings with the labels' names.

    A row's id is its number, and the test rows are numbered on from the others.
    """
    features, truth = _pair("train", data)
    names, labels = (tuple(map(str, getattr(own, "columns", ()))) for own in data)
    labels = members.numbered(truth.shape[1], settings.label_names or labels, "label_names")
    settings = replace(settings, label_names=labels)
    split = array_truth.split_of(per_row, settings, None if test is None else "the arrays test")
    if test is not None:
        if "split" in per_row:
            raise InputError("Give test rows or the array split, not both.")
        more_features, more_truth = _pair("test", test, like=data)
        if (more_features.shape[1], more_truth.shape[1]) != (features.shape[1], truth.shape[1]):
            raise InputError(
                f"test has {more_features.shape[1]} features and {more_truth.shape[1]} labels, "
                f"but train has {features.shape[1]} and {truth.shape[1]}."
            )
        per_row = {**per_row, "split": np.repeat([False, True], [len(truth), len(more_truth)])}
        both = [features, more_features]
        features = (sparse.vstack if any(map(sparse.issparse, both)) else np.vstack)(both)
        truth = np.vstack([truth, more_truth])
    columns = array_truth.columns(truth, per_row, settings) | examples.feature_columns(features)
    rows = arrow.filled(_ROWS, {"id": np.arange(len(truth)).astype(str), **columns})
    spec = FeatureSpec(names or ("features",), names, fills=settings.missing == "mean")
    content = hashlib.blake2b(rows.serialize()).hexdigest()
    return rows, Origin("the arrays", spec, labels, split, content), settings


def _pair(name: str, data: Any, like: Any = None) -> tuple[Matrix, Bools]:
    if not (isinstance(data, tuple) and len(data) == 2):
        raise InputError(
            f"With arrays, {name} must be the pair (features, truth), as in "
            "run((X, Y)) or run((X, Y), (X_test, Y_test))."
        )
    if like is not None:
        data = tuple(map(_as_columns_of, like, data, ("table of features", "truth")))
    features, truth = data[0], array_truth.flags(f"{name}'s truth", data[1])
    try:
        features = features if sparse.issparse(features) else np.asarray(features, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}'s features must be numbers: {error}") from None
    if features.ndim != 2 or features.shape[0] != len(truth):
        raise InputError(
            f"{name}'s features have the shape {features.shape}, but must be rows × features "
            f"for the {len(truth)} rows of its truth."
        )
    return features, truth


def _as_columns_of(trained: Any, own: Any, what: str) -> Any:
    """Two pandas DataFrames agree by name, and anything else by place."""
    if not (hasattr(trained, "columns") and hasattr(own, "columns")):
        return own
    if lacking := [str(name) for name in trained.columns if name not in own.columns]:
        raise InputError(f"test's {what} has no columns {listed(lacking)}, but train's has.")
    return own[list(trained.columns)]
