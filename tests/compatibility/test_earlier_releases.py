"""Files that earlier releases wrote. If a test here fails, mend the code and never the files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sparksel
from tests import samples

RELEASES = ["0.1.0"]
HERE = Path(__file__).parent


@pytest.fixture(params=RELEASES)
def folder(request):
    return HERE / request.param


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text(encoding="utf-8"))


def check_export(file, expected, name):
    classifier, then = sparksel.Classifier(file), expected["exports"][name]
    given = expected["scores" if name.endswith(".json") else "features"]
    assert np.allclose(classifier.decision_function(given), then["scores"], atol=1e-5), name
    assert samples.names_of(classifier.predict(given)) == then["labels"], name


def check_transform(model, spark, expected, name):
    columns = expected["scores"] if name.endswith(".json") else {"features": expected["features"]}
    then = expected["exports"][name]
    given = samples.frame(spark, {"id": range(len(then["labels"])), **columns})
    rows = model.transform(given).orderBy("id").collect()
    scores = [[row.scores[label] for label in samples.LABELS] for row in rows]
    assert np.allclose(scores, then["scores"], atol=1e-5)
    assert [row.predicted_labels for row in rows] == then["labels"]


def test_every_exported_file_predicts_as_it_did(folder, expected):
    assert {file.name for file in (folder / "exports").iterdir()} == expected["exports"].keys()
    for name in expected["exports"]:
        check_export(folder / "exports" / name, expected, name)


@pytest.mark.slow
@pytest.mark.parametrize("export", ["trained.zip", "own.json"])
def test_a_store_opens_whole_and_predicts_as_it_did(export, folder, expected, spark, tmp_path):
    name = Path(export).stem
    store = sparksel.Store(shutil.copytree(folder / name, tmp_path / name))
    assert [(own["run_id"], own["state"]) for own in store.runs()] == [("first", "current")]
    run, then = sparksel.load(tmp_path / name), expected["stores"][name]
    assert then["summary"].items() <= run.summary.items()
    assert run.selection == then["selection"]
    assert f"{then['summary']['selected']['test']['micro_f1']:.3f}" in run.report()
    check_transform(run, spark, expected, export)
    run.export(tmp_path / export)
    check_export(tmp_path / export, expected, export)

    # This reads the rest: the curve, the settings, and the pool with its predictions.
    point = then["summary"]["curve"][0]
    figures = run.at(1).summary["selected"]["test"]
    assert {name: figures[name] for name in point["test"]} == pytest.approx(point["test"])


@pytest.mark.slow
def test_a_saved_stage_predicts_as_it_did(folder, expected, spark):
    from sparksel.ml import EnsembleModel

    check_transform(EnsembleModel.load(str(folder / "stage")), spark, expected, "trained.zip")
