"""Where the golden traces are: the recordings of real servers that the embedded one plays."""

from pathlib import Path

from stream_harness.model.shipped import shipped


def golden_folder() -> Path:
    return shipped("fixtures/golden")
