import functools
import json

import pytest

import sparksel
from tests import samples
from tests.processes.launch import Process, sparksel_command
from tests.samples import run_by_hsm

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("format", ["delta", "parquet"])
def test_whenever_the_driver_is_killed_readers_see_one_whole_ensemble(spark, tmp_path, format):
    data = samples.write_parquet(tmp_path / "rows.parquet", samples.examples())
    store = tmp_path / "store"
    arrays = functools.partial(run_by_hsm, samples.arrays(), label_names=samples.LABELS)
    old = arrays(out=store, format=format, run_id="old", members=3, budget=1, keep=False)
    new = arrays(members=5, budget=2)
    command = sparksel_command(
        "run", "--train", data, "--out", store, "--run-id", "new", "--members", 5, "--budget", 2,
        *samples.BY_HSM,
    )  # fmt: skip

    def begun(table):
        return (store / table / "run_id=new").exists()

    def log_writes():
        return len([*(store / "runs").glob("*.parquet"), *(store / "runs").glob("entry=*")])

    def while_writing_the_pool(job):
        job.until(lambda: begun("work/trained"))

    def between_two_tables(job):
        done = "_SUCCESS" if format == "parquet" else "*.parquet"
        job.until(lambda: any((store / "members" / "run_id=new").glob(done)))

    def while_publishing(job):
        job.until(lambda: "Writing the" in job.said)
        before = log_writes()
        job.until(lambda: log_writes() > before)

    moments = (while_writing_the_pool, between_two_tables, while_publishing)
    # The pool's tables are Parquet in both formats.
    for moment in moments if format == "parquet" else moments[1:]:
        with Process(command, tmp_path, moment.__name__) as job:
            moment(job)
        assert job.process.returncode == -9
        seen = sparksel.load(store)
        assert seen.run_id == "old" or moment is while_publishing
        assert samples.same_result(seen, {"old": old, "new": new}[seen.run_id])
        assert seen.transform(data).count() == 300
    assert "Reusing the pool" in job.said

    run_by_hsm(data, out=store, run_id="new", members=5, budget=2)

    assert samples.same_result(sparksel.load(store), new)
    for table, rows in {"selection": 8, "members": 5, "labels": 4, "counts": 20}.items():
        stored = spark.read.format(format).load(str(store / table))
        assert stored.where("run_id = 'new'").count() == rows


def test_two_runs_create_and_write_one_delta_store_at_once(spark, tmp_path):
    data = samples.write_parquet(tmp_path / "rows.parquet", samples.examples())
    store = tmp_path / "store"

    def start(budget):
        flags = ["--method", "hsm", "--budget", budget, "--run-id", f"b{budget}", "--json"]
        command = sparksel_command("run", "--train", data, "--out", store, *flags)
        return Process(command, tmp_path, f"b{budget}")

    with start(1) as one, start(2) as other:
        summaries = [json.loads(job.finish()) for job in (one, other)]

    # Without a terminal: plain lines of ours, and none of Spark's.
    assert all(line[:4].isdigit() for line in one.err.read_text().splitlines())
    assert "\x1b" not in one.said
    log = spark.read.format("delta").load(str(store / "runs"))
    events = [
        row.event
        for row in log.where("event IN ('started', 'finished')").sort("logged_at").collect()
    ]
    assert events == ["started", "started", "finished", "finished"]
    for budget, summary in enumerate(summaries, 1):
        run = sparksel.load(store, f"b{budget}")
        assert run.summary == summary
        assert [len(own) for own in run.selection.values()] == [budget] * 4
    assert {run["state"] for run in sparksel.Store(store).runs()} == {"current", "finished"}


def test_unreachable_delta_jars_are_one_sentence(tmp_path):
    ivy = tmp_path / "ivysettings.xml"
    ivy.write_text(
        '<ivysettings><settings defaultResolver="nowhere"/><resolvers><filesystem name="nowhere">'
        f'<artifact pattern="{tmp_path}/[artifact].[ext]"/></filesystem></resolvers></ivysettings>'
    )
    nowhere = [f"--spark=jars.ivySettings={ivy}", f"--spark=jars.ivy={tmp_path}/ivy"]
    with Process(sparksel_command("demo", *nowhere), tmp_path, "demo") as demo:
        demo.finish(3)
    starting, error = demo.said.splitlines()
    assert starting.endswith("Starting Spark")
    assert error.startswith("Error: Spark cannot fetch io.delta#delta-spark")
