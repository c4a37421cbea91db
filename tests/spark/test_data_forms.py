"""One data set in every form that users have it in: the same rows must reach the learners."""

import numpy as np
import pandas as pd
import pytest

import sparksel
from sparksel.settings import Settings
from tests import samples
from tests.samples import frame, same_result

pytestmark = pytest.mark.slow

LABELS = ["Cat", "a.b c", "cat", "l'été"]
NAMES = ["x.1", "X.1", 'the "2nd"', "`k`"]
_RANDOM = np.random.default_rng(0)
FEATURES = _RANDOM.normal(size=(60, 4)).round(4) * (_RANDOM.random((60, 4)) < 0.9)
TRUTH = FEATURES + _RANDOM.normal(scale=0.3, size=(60, 4)) > 0.2
LISTS = samples.names_of(TRUTH, LABELS)
NUMBERS = dict(zip(NAMES, FEATURES.T, strict=True))
FLAGS = dict(zip(LABELS, TRUTH.T * 1, strict=True))
ARRAYS = {"features": list(FEATURES), "labels": LISTS}


def csv(path, columns, above="", **options):
    path.write_text(above + pd.DataFrame(columns).to_csv(index=False, **options), "utf-8-sig")
    return str(path)


def arff(path, columns):
    kinds = {name: "{0,1}" if name in LABELS else "real" for name in columns}
    quoted = {name: name.replace("'", "\\'") for name in columns}
    header = "".join(f"@attribute '{quoted[name]}' {kinds[name]}\n" for name in columns)
    rows = pd.DataFrame(columns).to_csv(index=False, header=False, na_rep="?")
    count = sum(name in LABELS for name in columns)
    path.write_text(f"@relation 'r: -C {count}'\n{header}@data\n{rows}", "utf-8")
    return str(path)


def opened(spark, data, test=None, **settings):
    from sparksel.spark.examples import Examples

    return Examples.open(spark, data, test, Settings(**settings))


def surveyed(*arguments, **settings):
    examples = opened(*arguments, **settings)
    return examples.survey(examples.rows, "")


def assert_is_the_sample(examples, times=1):
    rows = examples.rows.collect()
    assert [row.flaw for row in rows] == [None] * 60 * times
    assert [row["values"] for row in rows] == FEATURES.tolist() * times
    assert [sorted(set(row.labels)) for row in rows] == LISTS * times


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        ({name: 2 * own - 1 for name, own in FLAGS.items()}, {"labels": tuple(LABELS)}),
        ({name: own == 1 for name, own in FLAGS.items()}, {"labels": ("Cat:l'été",)}),
        ({"labels": [own * 2 for own in LISTS]}, {}),
        ({"labels": ["; ".join(own) for own in LISTS]}, {}),
        ({"labels": ["+".join(own) for own in LISTS]}, {"label_separator": "+"}),
        ({"labels": list(map(repr, LISTS))}, {}),
    ],
    ids=["signs", "booleans", "repeated", "text", "own separator", "printed lists"],
)
def test_labels_in_any_form_are_the_same_labels(spark, labels, settings):
    rows = pd.DataFrame({"features": list(FEATURES)} | labels)
    assert_is_the_sample(opened(spark, rows, **settings))


def test_train_and_test_meet_by_name_across_forms(spark, tmp_path):
    backwards = dict(reversed((NUMBERS | FLAGS).items()))
    plain, in_arff = csv(tmp_path / "a.csv", NUMBERS | FLAGS), arff(tmp_path / "a.arff", backwards)
    german = csv(tmp_path / "b.csv", backwards, "Tiere\n\n", sep=";", decimal=",")
    texts = csv(tmp_path / "c.csv", {"labels": list(map("|".join, LISTS))} | NUMBERS)
    for train, test, settings in [
        (plain, german, {"labels": ("Cat:l'été",)}),
        (plain, in_arff, {"labels": tuple(LABELS)}),
        (arff(tmp_path / "b.arff", FLAGS | NUMBERS), german, {}),
        (texts, frame(spark, ARRAYS), {}),
    ]:
        assert_is_the_sample(opened(spark, train, test, **settings), times=2)


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        (FLAGS, {}, "say which hold the labels .* could be: 'Cat', 'a.b c'"),
        ({"tags": ["a|b"] * 60}, {}, "say which hold the labels .* could be: 'tags'"),
        ({"y": [0, 1] * 30, "sku": ["R-1"] * 60}, {"labels": ("y",)}, "'sku'.*as the setting id"),
        ({"labels": ["a,b;c"] * 60}, {}, "',' in 'a,b;c' and ';' .* setting label_separator"),
        ({"labels": ["cat dog"] * 60}, {}, "'cat dog'.* setting label_separator"),
        ({"labels": ["['a' 'b']"] * 60}, {}, "has brackets, but is no list.* 60 .line"),
        ({"y": [0, 1, -1] * 20}, {"labels": ("y",)}, "not 0 or 1: 20 .line 10: y is -1"),
        ({"y": [0, 1] * 30, "z": ["n/a"] + [1] * 59}, {"labels": ("y",)}, "line 2: 'z' is null"),
        ({"y": [0, 1] * 30, "z": [1, "5 kg"] * 30}, {"labels": ("y",)}, "'z'.*line 3 has '5 kg'"),
        ({"y": [0] * 60}, {"labels": ("y",)}, "None of the labels 'y' is true"),
        (
            {"y": [0, 1] * 30, "day": ["31/01/2026"] * 60},
            {"labels": ("y",), "split": "day", "split_at": "2026-01-15"},
            "does not start with a year.*31/01/2026",
        ),
    ],
)
def test_what_cannot_be_known_from_a_csv_file_is_asked(spark, tmp_path, columns, settings, message):
    with pytest.raises(sparksel.InputError, match=message):
        surveyed(spark, csv(tmp_path / "a.csv", NUMBERS | columns), **settings)


def test_test_rows_that_lack_a_label_or_a_feature_are_refused(spark, tmp_path):
    columns = NUMBERS | {"tag_a": TRUTH[:, 0], "tag_b": TRUTH[:, 1]}
    train = csv(tmp_path / "a.csv", columns)
    for lacking, message in {
        "tag_b": r"has the labels 'tag_b', which .*b\.csv lacks",
        "`k`": "no column '`k`'",
        "X.1": "only the column 'x.1' for 'x.1', 'X.1'",
    }.items():
        test = csv(tmp_path / "b.csv", {k: own for k, own in columns.items() if k != lacking})
        with pytest.raises(sparksel.InputError, match=message):
            opened(spark, train, test, labels=("tag_*",))
    (tmp_path / "c.svm").write_text("0 1:1\n1 4:1\n")
    with pytest.raises(sparksel.InputError, match="test rows '0', '1'; they share none"):
        surveyed(spark, train, str(tmp_path / "c.svm"), labels=("tag_*",))


def test_every_form_is_packed_to_the_same_rows(spark, tmp_path):
    """All that follows depends on these alone, so the figures are the same."""
    from pyspark.ml.linalg import Vectors

    lines = (
        ",".join(map(str, np.flatnonzero(truth)))
        + "".join(f" {at + 1}:{row[at]}" for at in np.flatnonzero(row))
        for row, truth in zip(FEATURES, TRUTH, strict=True)
    )
    (tmp_path / "a.svm").write_text("\n".join(lines))
    vectors = [
        Vectors.sparse(4, {int(k): row[k] for k in np.flatnonzero(row)})
        if at % 2
        else Vectors.dense(row)
        for at, row in enumerate(FEATURES)
    ]
    mixed = spark.createDataFrame(list(zip(vectors, LISTS, strict=True)), ["features", "labels"])
    forms = [
        surveyed(spark, csv(tmp_path / "a.csv", NUMBERS | FLAGS), labels=tuple(LABELS)),
        surveyed(spark, arff(tmp_path / "a.arff", FLAGS | NUMBERS)),
        surveyed(spark, str(tmp_path / "a.svm")),
        surveyed(spark, mixed),
    ]
    head = ("key", "row_id", "group_id", "test", "truth")
    first, *others = ((seen.shape, rows.select(*head).collect()) for seen, rows in forms)
    assert others == [first] * 3
    [note] = forms[0][0].facts.notes
    assert "features are all columns that no setting names: 'x.1'" in note


def test_a_stored_run_predicts_the_same_from_any_form_and_fills_gaps(spark, tmp_path):
    gappy = NUMBERS | {"`k`": np.where(np.arange(60) == 5, np.nan, FEATURES[:, 3])}
    train, store = arff(tmp_path / "a.arff", FLAGS | gappy), tmp_path / "store"
    run = sparksel.run(
        train, train, out=store, format="parquet", keep=False, pool="chains", members=3,
        subspace=0.75, method="hsm", measure="macro_f1", budget=2,
    )  # fmt: skip
    assert "Missing features that took the training rows' mean: 2." in run.summary["notes"]
    filled = np.column_stack(list(gappy.values()))
    filled[5, 3] = np.nanmean(filled[:, 3])
    scores, predicted = run.decision_function(filled), run.predict(filled)
    assert (predicted == TRUTH).mean(axis=0).min() > 0.7
    assert (predicted != TRUTH).mean() == pytest.approx(
        run.summary["selected"]["test"]["hamming_loss"]
    )

    backwards = dict(reversed(gappy.items()))
    new = csv(tmp_path / "new.csv", {"row": range(60)} | backwards, sep=";", decimal=",")
    loaded = sparksel.predict(store, new, tmp_path / "tagged")
    written = spark.read.parquet(str(tmp_path / "tagged")).orderBy("row")
    assert written.columns[:5] == ["row", "`k`", 'the "2nd"', "X.1", "x.1_2"]
    for tagged in (written, loaded.transform(arff(tmp_path / "new.arff", backwards))):
        rows = tagged.collect()
        assert np.allclose([[row.scores[k] for k in LABELS] for row in rows], scores, atol=1e-5)
        assert [row.predicted_labels for row in rows] == samples.names_of(predicted, LABELS)
    (tmp_path / "wide.svm").write_text("0 5:1\n")
    with pytest.raises(sparksel.InputError, match="feature 5, but the training rows have only 4"):
        loaded.transform(tmp_path / "wide.svm")


def test_prune_takes_predictions_and_truth_from_csv(spark, tmp_path):
    truth, scores = samples.predictions(60)
    labels, ids = samples.LABELS, {"id": range(60)}
    known = csv(tmp_path / "t.csv", ids | {"labels": list(map(",".join, samples.names_of(truth)))})
    long = samples.long_form(scores[:, :1])
    votes = list(map("|".join, samples.names_of(scores[:, 2] > 0.5)))
    tables = [
        csv(tmp_path / "m0.csv", long, sep=";", decimal=","),
        "m1=" + csv(tmp_path / "m1.csv", ids | dict(zip(labels, scores[:, 1].T, strict=True))),
        "m2=" + csv(tmp_path / "m2.csv", ids | {"predicted_labels": votes}),
    ]
    settings = {"method": "hsm", "budget": 1}
    run = sparksel.prune(tables, known, **settings)

    arrays = {"m0": scores[:, 0], "m1": scores[:, 1], "m2": scores[:, 2] > 0.5}
    settings |= {"label_names": labels, "member_settings": {"m2": {"kind": "vote"}}}
    assert same_result(run, sparksel.prune(arrays, truth, **settings))
    slip = csv(tmp_path / "slip.csv", long | {"score": ["O.5", *long["score"][1:]]})
    with pytest.raises(sparksel.InputError, match=r"'score'.*line 2 has 'O\.5'"):
        sparksel.prune(slip, known)
