"""The parts of greedy selection, each against a slow and obvious twin."""

import functools
import operator
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sparksel.measures import NAMES, Counts, Outcomes, measure, tally
from sparksel.selection import cutoff
from sparksel.selection.greedy import moments
from sparksel.selection.greedy.forward import each_label, together
from sparksel.selection.greedy.judges import judge_for
from sparksel.selection.greedy.polish import polish
from sparksel.selection.greedy.sample import Sample
from sparksel.selection.greedy.slots import Slots
from sparksel.selection.greedy.sorting import curves_of
from sparksel.selection.greedy.squares import Squares
from sparksel.selection.greedy.tariff import Tariff
from tests.blocks.made import ENCODINGS, make_blocks, make_layout, mask, noisy

pytestmark = pytest.mark.filterwarnings("error")

RAGGED = [[0, 1, 2, 3], [1], [0, 3], [0, 1, 2, 3], [2]]


def slots_of(layout, combine="average"):
    return Slots.of(layout, combine, layout.cuts, np.arange(layout.models), frozenset())


def some_seats(slots, seed):
    seats = np.random.default_rng(seed).integers(0, 3, slots.models.shape)
    seats[:, 0] += 1
    return (seats * slots.real).astype(np.int16)


def fused(slots, seats, blocks):
    ensemble = slots.ensemble(seats)
    return ensemble.fuse_scores(blocks.whole.scores, blocks.layout.locate(ensemble.layout))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("combine", ["average", "vote"])
@pytest.mark.parametrize("name", [name for name in NAMES if name != "micro_f1"])
def test_all_candidates_of_a_step_score_as_each_does_alone(name, combine, seed):
    layout, wanted = make_layout(5, 4, RAGGED if seed else None), measure(name, k=2)
    blocks, slots = make_blocks(layout, *noisy(layout, 80, seed)), slots_of(layout, combine)
    seats, truth = some_seats(slots, seed), blocks.whole.truth
    judge = judge_for(Sample.of(blocks.whole, slots), wanted, tuned=False)
    expected = []
    for member in range(5):
        scores = fused(slots, seats + (slots.real & (slots.members == member)), blocks)
        expected.append(
            tally([wanted], Outcomes(truth, None, scores > 0, scores)).figures()[wanted.name]
        )
    losses = judge.of_members(seats, slots.real)
    # Hamming loss is judged on a scale of its own.
    scale = 2 * truth.mean() if name == "hamming_loss" else 1
    assert_allclose(losses * scale, wanted.as_loss(np.array(expected)), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_sorting_with_the_truth_in_the_last_bit_counts_at_each_true_rows_score(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(-4, 5, (3, 40)).astype(np.float32) / 2
    known = rng.random(scores.shape) < 0.8
    truth = (rng.random(scores.shape) < 0.3) & known
    curves = curves_of(scores, truth, known)
    for line, (start, end) in enumerate(zip(curves.bounds, curves.bounds[1:], strict=False)):
        edges = np.append(np.unique(scores[line, truth[line]]), np.inf)
        expected = Counts.along(1, truth[[line]], known[[line]], scores[line] >= edges[:, None])
        assert_array_equal(curves.edges[start:end], edges)
        for name, values in vars(expected).items():
            assert_array_equal(getattr(curves.counts, name)[start:end], values)


@pytest.mark.parametrize("partly", [False, True])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_moments_give_the_squared_correlation_of_any_average(encoding, partly):
    layout = make_layout(5, 4, RAGGED, "vote" if encoding == "bits" else "margin")
    truth, scores = noisy(layout, 300)
    known = mask(truth) if partly else np.ones_like(truth)
    blocks = make_blocks(
        layout, truth, scores.round(), known if partly else None, encoding=encoding
    )
    slots = slots_of(layout)
    whole, seats = (
        functools.reduce(operator.add, moments.by_fold(blocks, slots)),
        some_seats(slots, 0),
    )
    lines = zip(fused(slots, seats, blocks).T, truth.T, known.T, strict=True)
    expected = [np.corrcoef(own[seen], true[seen])[0, 1] ** 2 for own, true, seen in lines]
    assert_allclose(Squares(slots, whole, measure("macro_f1")).explained(seats), expected)


def test_a_search_returns_its_best_step_and_not_its_last():
    layout = make_layout(4, 3)
    truth, scores = noisy(layout, 2000, skill=np.repeat([1, 1, 0, 0], 3))
    slots, block = slots_of(layout), make_blocks(layout, truth, scores).whole
    judge = judge_for(Sample.of(block, slots), measure("macro_f1"), tuned=True)
    walk = each_label(judge, 4, 3, slots.real)
    assert_array_equal(together(judge, 4, 3)[-1][0], [[1, 1, 0, 0]] * 3)
    assert_array_equal(walk.best(4), [[1, 1, 0, 0]] * 3)
    assert walk.seats(np.full(3, 3)).sum() == 9


@pytest.mark.parametrize("seed", range(5))
def test_a_bill_is_what_the_ensemble_says_that_it_takes(seed):
    layout = make_layout(5, 4, RAGGED)
    layout.links_before[:4] = np.random.default_rng(seed).permutation(4)
    slots = slots_of(layout)
    seats = some_seats(slots, seed) // 2
    ensemble = slots.ensemble(seats)
    assert Tariff(slots, None, None).bill(seats).tolist() == [ensemble.models, ensemble.cost]


@pytest.mark.parametrize("name", ["micro_f1", "macro_f1", "example_f1", "hamming_loss"])
def test_the_shared_threshold_among_the_top_scores_is_that_among_all(name):
    layout = make_layout(1, 30)
    truth, scores = noisy(layout, 300, skill=1.2, share=0.04)
    given = (measure(name), truth, None, scores)
    assert cutoff.shared_threshold_of_top(*given) == cutoff.shared_threshold(*given)


def test_polishing_a_few_models_takes_little_memory_however_many_labels_have_none():
    slots = slots_of(make_layout(4, 2000, [[0]] * 4))
    start = slots.empty()
    start[0, 0] = 1
    tracemalloc.start()
    best = polish(start, lambda seats: -float(seats[0, 2]), Tariff(slots, 1, None), 1, 50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert best[0].tolist() == [0, 0, 1, 0]
    assert peak < 2**22
