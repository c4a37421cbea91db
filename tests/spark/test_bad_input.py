import pytest

import sparksel
from sparksel.cli import main
from tests import samples
from tests.samples import frame, run_by_hsm


def changed(column, value):
    columns = samples.examples(60)
    columns[column][7] = value
    return columns


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        (samples.examples(60), {"features": "vec"}, "no column 'vec' .the setting features"),
        (samples.examples(60), {"group": "shop"}, "no column 'shop' .the setting group"),
        (samples.examples(60), {"id": "sku"}, "no column 'sku'"),
        (samples.examples(60), {"where": "dya > 3"}, "where is 'dya > 3'.*`dya`"),
        (samples.examples(60), {"where": "id >"}, "where is 'id >'"),
        (samples.examples(60), {"where": "id < 0"}, "is empty.*where id < 0"),
        (samples.examples(60), {"where": "id > CAST('x' AS INT)"}, "where, is wrong.*'x'"),
        (samples.examples(60), {"split": "id"}, "'id'.* is bigint, but must be train or test"),
        (samples.examples(60), {"split": "id", "split_at": "May"}, "'May', which is no bigint"),
        (samples.examples(60), {"split": "id", "split_at": 99}, "60 rows to select on and 0"),
        (samples.examples(60) | {"labels": ["ant"] * 60}, {}, "'labels'.* is string"),
        (samples.examples(60) | {"features": ["1,2"] * 60}, {}, "'features'.* is string"),
        (samples.examples(60) | {"labels": [[0, 1, 1]] * 60}, {}, "'labels'.*0/1 columns"),
        (samples.examples(60) | {"a": [2] * 60}, {"labels": "a"}, "not 0 or 1: 60 .id '0': a is 2"),
        (samples.examples(60) | {"s": ["dev"] * 60}, {"split": "s"}, "'s' is neither.*id '0': dev"),
        (changed("features", [1.0]), {}, r"'features' differ in length: 8 in 59 .*1 in 1 \(id '7'"),
        (changed("features", None), {}, r"'features' is null: 1 \(id '7'\)"),
        (changed("features", [0.0] * 7 + [float("nan")]), {}, "'features'.*'7': feature 7 is NaN"),
        (changed("features", [None] + [0.0] * 7), {}, "'features'.*id '7': feature 0 is null"),
        (changed("labels", None), {}, r"'labels' is null, not \[\]: 1 \(id '7'"),
        (changed("labels", ["ant", None]), {}, "null among the labels in the column 'labels'"),
        (changed("id", None), {}, "'id' is null: 1"),
        (samples.examples(60), {"folds": 55}, "folds is 55, but there are only"),
    ],
)
def test_bad_rows_and_columns_are_named_with_the_value(spark, columns, settings, message):
    with pytest.raises(sparksel.InputError, match=message):
        run_by_hsm(frame(spark, columns), members=1, **settings)


@pytest.mark.anywhere
def test_bad_input_exits_with_2_and_publishes_nothing_and_mended_input_runs(
    spark, tmp_path, capsys
):
    data, store = tmp_path / "rows.parquet", tmp_path / "store"
    samples.write_parquet(data, changed("features", [float("nan")] * 8))
    arguments = ["run", "--train", data, "--out", store, "--format", "parquet", "--run-id", "a"]

    with pytest.raises(SystemExit) as stopped:
        main([*map(str, arguments), "--json"])

    said = capsys.readouterr()
    assert (stopped.value.code, said.out) == (2, "")
    assert "\x1b" not in said.err
    assert said.err.splitlines()[-1].startswith("Error: Rows with null, NaN or infinity")
    with pytest.raises(sparksel.InputError, match="no current run"):
        sparksel.load(store)
    assert not (store / "selection").exists()
    summary = samples.command(capsys, *arguments, "--bad-rows", "skip", "--members", 2)
    assert summary["split"]["test_rows"] + summary["split"]["selection_rows"] == 59
    assert any("id '7': feature 0 is NaN" in note for note in summary["notes"])


def test_a_new_store_keeps_out_of_the_users_own_tables(spark, tmp_path):
    data = samples.write_parquet(tmp_path / "labels" / "a.parquet", samples.examples(60))
    with pytest.raises(sparksel.InputError, match="is no store yet, but has 'labels'"):
        run_by_hsm(data, out=tmp_path)
    assert list(tmp_path.rglob("*.*")) == [data]


def test_places_that_hold_no_table_are_refused(spark, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "rows.xlsx").write_text("id,features\n1,2\n")
    (tmp_path / "table" / "_delta_log").mkdir(parents=True)
    samples.write_parquet(tmp_path / "table" / "day=1" / "rows.parquet", samples.examples(9))
    frame(spark, samples.examples(9)).limit(0).write.parquet(str(tmp_path / "none"))
    for place, message in {
        tmp_path / "empty": "holds no Parquet or Delta table",
        tmp_path / "none": "is empty: it has no usable rows",
        tmp_path / "rows.xlsx": "rows.xlsx is not a Parquet file",
        tmp_path / "table" / "day=1": "part of the Delta table",
        "default.nothing": "no file or table called default.nothing",
    }.items():
        with pytest.raises(sparksel.InputError, match=message):
            sparksel.train(place)


@pytest.mark.slow
def test_predict_names_bad_rows_and_never_overwrites_other_data(spark, tmp_path):
    data = samples.write_parquet(tmp_path / "rows" / "a.parquet", samples.examples(60)).parent
    store, output = tmp_path / "store", tmp_path / "tagged"
    run_by_hsm(data, out=store, format="parquet", members=1)
    notes = tmp_path / "notes.md"
    notes.write_text("precious")
    narrow = frame(spark, changed("features", [1.0, 2.0]))

    for attempt in ("into an empty folder", "over earlier predictions"):
        with pytest.raises(sparksel.InputError, match=r"without the 8 features.*id '7' has 2"):
            sparksel.predict(store, narrow, output)
        if attempt == "into an empty folder":
            sparksel.predict(store, data, output)
    assert spark.read.parquet(str(output)).count() == 60
    for target, message in {
        data: "the input too",
        store: "other data",
        notes: "other data",
        tmp_path / "tagged.csv": "give it another ending",
    }.items():
        with pytest.raises(sparksel.InputError, match=message):
            sparksel.predict(store, data, target)
    assert notes.read_text() == "precious"
    with pytest.raises(sparksel.InputError, match="already has the column 'predicted_labels'"):
        sparksel.predict(store, output, tmp_path / "again")
