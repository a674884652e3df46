from dataclasses import dataclass

from click import unstyle

from stream_harness.model.verdict import Finding, Result, Verdict
from stream_harness.report.terminal import result_lines


@dataclass(frozen=True)
class Outcome:
    """`result` is what `--json` writes, and `str()` is what the terminal shows."""

    result: Result

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def findings(self) -> list[Finding]:
        return self.result.findings

    def __str__(self) -> str:
        return unstyle("\n".join(result_lines(self.result)))

    def assert_ok(self) -> None:
        """Raises AssertionError unless the verdict is a pass."""
        __tracebackhide__ = True
        if self.verdict != "pass":
            raise AssertionError(str(self))
