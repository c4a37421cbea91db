"""Training on arrays, without Spark."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import f1_score

import sparksel
from sparksel import InputError
from sparksel.intake import estimate
from tests import samples
from tests.samples import LABELS, run_by_hsm, same_result

X, Y = samples.arrays(120)
TRAIN, TEST = (X[:90], Y[:90]), (X[90:], Y[90:])
QUICK = {"members": 3, "learner": "ridge", "budget": 2}


@pytest.fixture(scope="module")
def plain():
    return run_by_hsm(TRAIN, TEST, label_names=LABELS, **QUICK)


@pytest.mark.parametrize("pool", ["mixed", "chains"])
def test_the_figures_are_those_of_the_exports_predictions_in_the_truths_order(pool, tmp_path):
    run = sparksel.run(TRAIN, TEST, pool=pool, members=4, label_names=LABELS[::-1])
    run.export(tmp_path / "tags.zip")
    predicted = sparksel.Classifier(tmp_path / "tags.zip").predict(TEST[0])
    figure = f1_score(TEST[1], predicted, average="micro")
    assert run.summary["selected"]["test"]["micro_f1"] == pytest.approx(figure)
    assert figure > 0.7


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, np.ndarray.tolist])
def test_every_form_of_array_gives_the_same(plain, form):
    rows = form(X), form(Y.astype(int))
    assert same_result(
        run_by_hsm(rows, split=np.arange(120) >= 90, label_names=LABELS, **QUICK), plain
    )


def test_pandas_columns_name_the_labels_and_are_matched_by_name(plain):
    features, truth = pd.DataFrame(X, columns=list("abcdefgh")), pd.DataFrame(Y, columns=LABELS)
    backwards = features.iloc[90:, ::-1], truth.iloc[90:, ::-1]
    run = run_by_hsm((features[:90], truth[:90]), backwards, **QUICK)
    assert same_result(run, plain)
    assert np.array_equal(run.predict(backwards[0]), plain.predict(TEST[0]))
    with pytest.raises(InputError, match="no columns 'c'"):
        run_by_hsm((features, truth), (features.drop(columns="c"), truth))


def test_a_gap_is_a_bad_row_or_takes_the_mean():
    gappy = np.where(np.arange(X.size).reshape(X.shape) == 8 * 5 + 2, np.nan, X)
    with pytest.raises(InputError, match="id '5': feature 2 is NaN"):
        run_by_hsm((gappy, Y))
    run = run_by_hsm((gappy, Y), missing="mean", **QUICK)
    assert np.isfinite(run.decision_function(gappy)).all()


@pytest.mark.parametrize(
    ("given", "settings", "message"),
    [
        ((X, Y), {}, r"must be the pair \(features, truth\)"),
        ((TRAIN, "test.parquet"), {}, "test must be the pair"),
        (("train.parquet", TEST), {}, "test is arrays but train is not"),
        (((X, Y[:, 0]),), {}, "must be rows × labels"),
        (((X, 2 * Y - 1),), {}, "is -1, but must be 0 or 1"),
        (((X, samples.names_of(Y)),), {}, "give a 0 or 1 for every label"),
        (((X[1:], Y),), {}, "for the 120 rows of its truth"),
        (((np.full(X.shape, "red"), Y),), {}, "features must be numbers"),
        ((TRAIN, (X[:, 1:], Y)), {}, "test has 7 features and 4 labels, but train has 8 and 4"),
        ((TRAIN, TEST), {"split": np.zeros(120, bool)}, "not both"),
        ((TRAIN,), {"where": "id < 5"}, "is for tables"),
        ((TRAIN,), {"labels": "tags"}, "is for tables"),
    ],
)
def test_wrong_arrays_are_refused_with_the_cause(given, settings, message):
    with pytest.raises(InputError, match=message):
        sparksel.run(*given, **settings)


def test_arrays_past_a_limit_are_refused_before_training(monkeypatch):
    many = np.tile(X, (400, 20)), np.tile(Y, (400, 1))
    with pytest.raises(InputError, match="task_memory_mb; raise it, or give a DataFrame"):
        sparksel.train(many, learner="ridge", task_memory_mb=64)
    monkeypatch.setattr(estimate, "MOST_IN_PROCESS", 1000)
    for make, given in [(sparksel.train, [TRAIN]), (sparksel.pack, [[Y * 0.5] * 3, Y])]:
        with pytest.raises(InputError, match="the limit in one process"):
            make(*given)
