"""Fit a whole ridge, logistic or mixed pool, with the models of its folds, on all the rows."""

from __future__ import annotations

from dataclasses import replace

from sparksel.pool.extent import Extent
from sparksel.pool.learners import learner_for, ridge
from sparksel.pool.mixed import in_passes
from sparksel.pool.parallel import grams, limits
from sparksel.pool.parallel.chunks import Chunks, Passes
from sparksel.pool.parallel.folded import Folded, Stack
from sparksel.pool.parallel.solver import Solver
from sparksel.pool.parallel.survey import survey
from sparksel.pool.recipe import Recipe
from sparksel.pool.sizes import Shape
from sparksel.pool.view import View


def fit_in_passes(recipe: Recipe, chunks: Chunks, shape: Shape, task_bytes: int) -> Folded:
    """The members that `fit_members` would give, though the rows fall into other folds.

    The recipe must be one that `plan_training` chose this way for.
    """
    if recipe.pool == "mixed":
        planned = [recipe.planned(member, shape.labels) for member in range(recipe.size)]
        given = (recipe.suited, planned, chunks, shape, recipe.folds, recipe.seed, task_bytes)
        return in_passes.fit(*given)
    logistic = recipe.learner == "logistic"
    params = {**learner_for(recipe.learner, {}).defaults, **recipe.learner_params}
    penalty = 1 / params["C"] if logistic else params["alpha"]

    passes = Passes(chunks, limits.piece_rows(shape, task_bytes))
    found = survey(passes, recipe.folds, limits.sample_rows(shape, task_bytes))
    view = _centred(View.within(found.extent, recipe.scale), found.extent)
    plans = [recipe.plan(member, view, shape.labels) for member in range(recipe.size)]
    side, unconverged = len(view.columns) + shape.labels, 0
    if not logistic and found.all_reviewed and limits.grams_fit(recipe.folds, side, task_bytes):
        moments = grams.moments(passes, view, found.rows)
        fitted = ridge.from_moments(moments, view, plans, shape.width, recipe.chained, penalty)
    else:
        solver = Solver(passes, found, view, plans, recipe.chained, logistic, penalty, task_bytes)
        fitted, unconverged = solver.solve()
    members, splits = list(fitted), recipe.folds + 1
    stacks = (Stack.of(members[fold::splits], view.columns) for fold in range(recipe.folds))
    folds = tuple(stack.scores for stack in stacks)
    return Folded(tuple(members[recipe.folds :: splits]), folds, passes.made, unconverged)


def _centred(view: View, extent: Extent) -> View:
    """The bias is not penalised, so centring changes no model, and it saves digits."""
    return view if view.is_sparse else replace(view, shift=extent.sums[view.columns] / extent.rows)
