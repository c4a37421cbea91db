"""k-nearest neighbours, where one search serves all of a member's labels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from sparksel.pool.members.neighbours import Neighbours
from sparksel.pool.sizes import Load
from sparksel.pool.training import Learner, Plan, Training


def fit(training: Training, plans: Iterable[Plan], *, k: int) -> Iterator[Neighbours]:
    for plan in plans:
        view = plan.view.for_distances(training.features)
        for rows in training.splits:
            yield Neighbours(
                width=training.shape.width,
                labels=plan.labels,
                chained=training.chained,
                view=view,
                k=k,
                vectors=view.inputs(training.features[rows]),
                vector_truth=training.truth[np.ix_(rows, plan.labels)],
                vector_reviewed=training.reviewed[np.ix_(rows, plan.labels)],
                constants=training.constants(rows, "probability")[plan.labels],
            )


def working_bytes(load: Load) -> int:
    """Time grows with the pairs of rows, so each is charged a byte, which bounds the sample."""
    return load.shape.feature_bytes + load.shape.rows**2


LEARNER = Learner("probability", fit, {"k": 10}, working_bytes)
