"""The public data sets, which are kept beside the checkout and never in it."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("SPARKSEL_DATA", ROOT.parent / "shared" / "data"))

# The optimising compiler costs small jobs more than it saves them, and Spark's jars need no check.
_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseParallelGC"
_JVM += " -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
_JVM += " -Djdk.lang.Process.launchMechanism=VFORK" if sys.platform == "linux" else ""
QUICK_JVM = {f"spark.{side}.extraJavaOptions": _JVM for side in ("driver", "executor")}
# A run repeats most of the last one's generated code, which by default would be evicted by then.
QUICK_JVM["spark.sql.codegen.cache.maxEntries"] = "5000"
# Hadoop starts a chmod for each file that it writes, and a checksum file doubles that.
NO_CHECKSUM_FILES = {"spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem"}


def public(name):
    """The path of a public data file. Without it the test is skipped, or in CI fails."""
    path = DATA / name
    if not path.exists():
        reason = f"{name} is not under {DATA}; set SPARKSEL_DATA to the data sets' folder"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return path
