"""Rolling back and cleaning up.

Each logs its intent and then reads the log again, so that of two that race, one sees the other.
"""

from __future__ import annotations

import functools

from sparksel.errors import InputError
from sparksel.spark import results
from sparksel.spark.runlog import RunLog, now


def make_current(runs: RunLog, run_id: str | None) -> str:
    """Make a finished run current, by default the one that was current before."""
    before = runs.history.current
    if run_id is None:
        runs.history.finished(None)
    target = runs.history.finished(run_id or runs.history.previous()).run_id
    runs.append(target, ("current", {"rollback": True}))
    if runs.refresh().runs[target].removed and before is not None:
        runs.append(before, ("current", {"rollback": True}))
        raise InputError(f"The run {target!r} was cleaned up meanwhile; {before!r} stays current.")
    return target


def clean(runs: RunLog, keep_last: int, dry_run: bool) -> list[str]:
    """Remove the rows of old and abandoned runs. Their entries stay in the log."""
    history = runs.history
    # Also those that an earlier clean-up marked, and then did not live to finish.
    pending = [own.run_id for own in history.runs.values() if own.removed and not own.emptied]
    doomed = history.removable(keep_last, now())
    if dry_run:
        return pending + doomed
    for run_id in doomed:
        runs.append(run_id, ("removed", {"emptied": False}))
    removed = [own for own in pending + doomed if own != runs.refresh().current]
    for run_id in removed:
        for tables, names in ((runs.tables, results.NAMES), (runs.tables.work, results.WORK_NAMES)):
            results.side_by_side(functools.partial(tables.drop, run_id=run_id), names)
        runs.append(run_id, ("removed", {"emptied": True}))
    return removed
