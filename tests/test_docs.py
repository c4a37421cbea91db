"""The manual's examples run, and its links lead somewhere."""

import re
import shlex

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from sparksel.cli import main
from sparksel.cli.commands import commands
from tests import samples
from tests.data import ROOT

PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def command_lines(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(own, comments=True)[1:] for own in lines if own.startswith("sparksel ")]


def python_pages():
    for page in PAGES:
        if code := "".join(blocks(page, "python")):
            on_spark = bool(re.search(r"\b(df|stories)\b", code))
            marks = [pytest.mark.slow, pytest.mark.spark] if on_spark else []
            yield pytest.param(code, on_spark, id=page, marks=marks)


@pytest.mark.parametrize(("code", "on_spark"), list(python_pages()))
def test_a_pages_python_runs_from_top_to_bottom(code, on_spark, request, tmp_path, monkeypatch):
    truth, scores = samples.predictions()
    given = {"scores": scores, "new_scores": scores, "truth": truth, "names": samples.LABELS}
    if on_spark:
        columns = samples.examples()
        rows = samples.frame(request.getfixturevalue("spark"), columns)
        rows = rows.withColumnRenamed("labels", "tags")
        known = np.array(columns["features"]), samples.flags_of(columns["labels"])
        given |= {"df": rows, "new_df": rows, "estimators": [KNeighborsClassifier().fit(*known)]}
        stories = rows.selectExpr("tags", "concat_ws(' ', tags, id % 7) AS text").limit(60)
        given |= {"stories": stories, "new_stories": stories}
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    monkeypatch.chdir(tmp_path)
    exec(code, given)


@pytest.mark.slow
def test_the_readmes_commands_run(spark, tmp_path, monkeypatch):
    truth, scores = samples.predictions()
    tables = {"rows": samples.examples(), "new": samples.examples(20, seed=1)}
    tables |= {"scores": samples.long_form(scores), "truth": samples.truth_form(truth)}
    for name, columns in tables.items():
        samples.write_parquet(tmp_path / f"{name}.parquet", columns)
    monkeypatch.chdir(tmp_path)
    for arguments in command_lines("README.md"):
        main(arguments)
    made = {path.name for path in tmp_path.iterdir()}
    assert {"store", "report.html", "tagged", "tags.zip", "pruned"} <= made


@pytest.mark.parametrize("page", [page for page in PAGES if command_lines(page)])
def test_every_command_and_flag_in_an_example_exists(page):
    for name, *words in command_lines(page):
        known = {flag for own in commands.commands[name].params for flag in own.opts}
        assert set(re.findall(r"--[a-z-]+", " ".join(words))) <= known


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = ((ROOT / page).parent / file).resolve() if file else ROOT / page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.+)", PAGES[str(target.relative_to(ROOT))], re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
