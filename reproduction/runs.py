"""Training and selecting, with every result kept in out/reproduction so that a study can resume.

Delete that folder to measure again after a change to the code.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import joblib

import sparksel
from reproduction.data import ROOT, rows_of

Result = TypeVar("Result")

OUT = ROOT / "out" / "reproduction"
CONF = ROOT / "conf"


def remembered(kind: str, key: object, work: Callable[[], Result]) -> Result:
    path = _place(kind, key)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        joblib.dump(work(), path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    result: Result = joblib.load(path)
    return result


def _place(kind: str, key: object) -> Path:
    return OUT / kind / hashlib.blake2b(repr(key).encode(), digest_size=10).hexdigest()


@dataclass(frozen=True)
class Trial:
    """One pool on one split of a data set."""

    data: str
    split: int | None
    """The number of a random split, or None for the published one."""
    seed: int
    config: str | None = None
    """A file in conf/."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Of the pool, beside those of the file."""

    def pool(self) -> sparksel.Pool:
        return remembered("pools", self._key(), self._trained)

    def summary(self, **settings: Any) -> dict[str, Any]:
        """Of the selection with these settings, beside those of the file."""
        key = (self._key(), sorted(settings.items()))
        return remembered("summaries", key, lambda: self.select(**settings).summary)

    def select(self, **settings: Any) -> sparksel.Run:
        return sparksel.select(self.pool(), config=self._file, **settings)

    @property
    def _file(self) -> Path | None:
        return CONF / self.config if self.config else None

    def _key(self) -> object:
        return self, self._file and self._file.read_text()

    def _trained(self) -> sparksel.Pool:
        rows = rows_of(self.data, self.split)
        given = {"split": rows.test, "label_names": rows.labels, "seed": self.seed, **self.settings}
        return sparksel.train((rows.features, rows.truth), config=self._file, **given)
