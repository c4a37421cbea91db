"""The default pool and method, from a table to a published point of the curve."""

import numpy as np
import pytest

import sparksel
from tests import samples
from tests.samples import LABELS, command, figures_by_scikit_learn


@pytest.mark.anywhere
def test_another_point_of_the_stored_curve_is_published_without_training(spark, tmp_path, capsys):
    columns = samples.examples() | {"late": np.arange(300) >= 200}
    columns["labels"] = [own or LABELS[:1] for own in columns["labels"]]
    data, store = samples.write_parquet(tmp_path / "rows.parquet", columns), tmp_path / "store"
    first = command(
        capsys, "run", "--train", data, "--split", "late", "--out", store, "--format", "parquet",
        "--measure", "example_f1", "--report", tmp_path / "report.html",
    )  # fmt: skip
    stored = spark.read.parquet(str(store / "curve")).orderBy("point").collect()
    told = [(point["models"], point["picked"]) for point in first["curve"]]
    assert [(row.models, row.picked) for row in stored] == told
    assert [row.models for row in stored if row.selected] == [first["selected"]["models"]]
    assert (first["method"], first["full"]["members"]) == ("auto", 24)
    assert first["selected"]["test"]["micro_f1"] > 0.75
    assert "<svg" in (tmp_path / "report.html").read_text(encoding="utf-8")

    point = [own for own in first["curve"] if not own["selected"]][1]
    second = command(capsys, "select", "--model", store, "--point", point["point"])

    assert (second["selected"]["models"], second["picked"]) == (point["models"], point["picked"])
    rows = sparksel.load(store).transform(data, where="late").collect()
    micro = figures_by_scikit_learn(rows, LABELS)["micro_f1"]
    assert (
        pytest.approx(micro) == second["selected"]["test"]["micro_f1"] == point["test"]["micro_f1"]
    )
