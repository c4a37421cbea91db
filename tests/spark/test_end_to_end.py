"""The main jobs from input to prediction. CI repeats these on every kind of session."""

import datetime
import decimal

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier

import sparksel
from tests import samples
from tests.conftest import KIND
from tests.samples import LABELS, MEMBERS, command, figures_by_scikit_learn, frame

pytestmark = pytest.mark.anywhere


def test_a_partitioned_delta_table_becomes_an_ensemble_that_predicts_as_reported(
    spark, tmp_path, capsys
):
    data, store = str(tmp_path / "it's [the] rows"), tmp_path / "a store [1]"
    columns = samples.examples()
    columns["side"] = ["test" if row % 4 == 0 else "train" for row in columns["id"]]
    frame(spark, columns).write.format("delta").partitionBy("side").save(data)

    summary = command(
        capsys, "run", "--train", data, "--split", "side", "--out", store, "--pool", "chains",
        "--members", 6, "--method", "hsm", "--measure", "macro_f1", "--budget", 2,
    )  # fmt: skip
    output = tmp_path / "tagged"
    command(capsys, "predict", "--model", store, "--input", data, "--output", output)

    rows = spark.read.format("delta").load(str(output)).where("side = 'test'").collect()
    for name, value in figures_by_scikit_learn(rows, LABELS).items():
        assert summary["selected"]["test"][name] == pytest.approx(value)
    assert summary["selected"]["test"]["macro_f1"] > 0.75
    assert summary["inputs"] == [{"name": data, "delta_version": 0}]
    current = f"SELECT max_by(run_id, logged_at) FROM delta.`{store}/runs` WHERE event = 'current'"
    kept = spark.sql(
        f"SELECT * FROM delta.`{store}/selection` WHERE run_id = ({current})"
    ).collect()
    assert sorted(row.label for row in kept) == sorted(2 * LABELS)
    assert {row.member for row in kept} == set(summary["kept"])


def test_own_predictions_are_pruned_selected_again_gated_and_served(spark, tmp_path):
    truth, scores = samples.predictions()
    long, known = frame(spark, samples.long_form(scores)), frame(spark, samples.truth_form(truth))
    store, run_id = tmp_path / "store", "night:2026-12-24T03:00+01:00"

    first = sparksel.prune(long, known, out=store, format="parquet", budget=1, run_id=run_id)
    assert first.selection == {label: {f"m{at}": 1.0} for at, label in enumerate(LABELS)}
    assert first.switch_off == ("m4",)
    pool = sparksel.Store(store).pool()
    second = sparksel.select(pool, out=store, measure="ranking_loss", budget=4, gate=0.05)
    assert second.summary["method"] == "auto"
    assert second.summary["gate"]["current"]["rows"] == first.summary["split"]["test_rows"]

    loaded = sparksel.load(store, run_id)
    served = loaded.transform(long.where("member != 'm4'")).orderBy("id").collect()
    arrays = sparksel.prune(scores, truth, budget=1, label_names=LABELS, member_names=MEMBERS)
    assert [row.id for row in served] == list(range(len(truth)))
    assert [row.predicted_labels for row in served] == samples.names_of(arrays.predict(scores))
    assert samples.same_result(loaded, arrays)


def test_fitted_estimators_and_a_dataframe_are_enough(spark, tmp_path):
    past = samples.examples(seed=1)
    features, truth = np.array(past["features"]), samples.flags_of(past["labels"])
    estimators = [
        KNeighborsClassifier(1).fit(features[:20], truth[:20]),
        MultiOutputClassifier(LogisticRegression()).fit(features, truth),
        ClassifierChain(LogisticRegression(C=1e-4), order=[2, 0, 3, 1]).fit(-features, truth),
    ]
    rows = frame(spark, samples.examples())

    run = sparksel.prune(estimators, rows, out=tmp_path, format="parquet", budget=1)

    assert (run.members, run.switch_off) == (("1",), ("0", "2"))
    with pytest.raises(sparksel.InputError, match="setting trust"):
        sparksel.load(tmp_path).transform(rows)
    served = sparksel.load(tmp_path, trust=True).transform(rows).orderBy("id").collect()
    own = estimators[1].predict_proba(np.array([row.features for row in served]))
    fused = [[row.scores[label] for label in LABELS] for row in served]
    assert np.allclose(fused, 2 * np.array(own)[:, :, 1].T - 1, atol=1e-6)


def test_vectors_train_alike_and_every_input_column_comes_back(spark, tmp_path):
    from pyspark.ml.linalg import Vectors

    columns = samples.examples(120)
    vectors = [
        Vectors.dense(values) if row % 2 else Vectors.sparse(8, dict(enumerate(values)))
        for row, values in enumerate(columns["features"])
    ]
    extras = ({"k": 1}, datetime.datetime(2026, 3, 29, 1, 30), decimal.Decimal("1.25"))
    rows = spark.createDataFrame(
        [(*own, *extras) for own in zip(columns["id"], vectors, columns["labels"], strict=True)],
        ["id", "the.vector", "labels", "a map", "member", "`values`"],
    )

    pool = sparksel.train(rows, features="the.vector", members=3, work=tmp_path, format="parquet")
    run = sparksel.select(pool)

    plain = sparksel.run(samples.arrays(120), label_names=LABELS, members=3)
    assert samples.same_result(run, plain)
    served = run.transform(rows)
    assert served.columns == [*rows.columns, "predicted_labels", "scores"]
    assert [row[:-2] for row in served.orderBy("id").collect()] == [
        row[:] for row in rows.orderBy("id").collect()
    ]


@pytest.mark.skipif(KIND != "connect", reason="only that session forbids caching")
def test_a_session_that_cannot_cache_warns_and_selects_the_same(spark):
    with pytest.warns(UserWarning, match="This session cannot cache"):
        pool = sparksel.train(frame(spark, samples.examples(120)), members=3)

    plain = sparksel.run(samples.arrays(120), label_names=LABELS, members=3)
    assert samples.same_result(sparksel.select(pool), plain)


@pytest.mark.slow
def test_a_pool_larger_than_128_mib_trains_is_stored_and_predicts(spark, tmp_path):
    random = np.random.default_rng(0)
    features = random.normal(size=(260, 6000))
    truth = random.random((260, len(LABELS))) < 0.4
    features[:, :2000] += np.repeat(truth, 500, axis=1)
    path = tmp_path / "wide.parquet"
    samples.write_parquet(path, {"features": list(features), "labels": samples.names_of(truth)})

    run = sparksel.run(
        path, out=tmp_path / "store", format="parquet", learner="rbf-svm", members=36,
        subspace=0.9, folds=2, method="hsm", budget=36, task_memory_mb=400,
    )  # fmt: skip

    stored = spark.read.parquet(str(tmp_path / "store" / "models"))
    assert stored.selectExpr("sum(length(data))").collect()[0][0] > 128 * 2**20
    served = sparksel.load(tmp_path / "store").transform(path, task_memory_mb=400)
    rows = served.drop("features").collect()
    assert len(rows) == 260
    assert figures_by_scikit_learn(rows, LABELS)["micro_f1"] > 0.95
    assert run.summary["selected"]["test"]["micro_f1"] > 0.95
