"""The cases of a server's gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stream_harness.model.errors import TargetError
from stream_harness.model.trace import FaultSpec

UNCUT = "uncut"
DURING_RUN = "resume-during-run"
AFTER_RUN = "resume-after-run"
SECOND_RUN = "second-run"
BAD_CURSOR = "bad-cursor"
FILTER = "filter"
IDLE = "idle"
STALLED = "stalled-reader"
OTHER_USER = "other-user"
NO_CREDENTIALS = "no-credentials"
WAIT = "wait"
AT_ONCE = "resume-at-once"
AFTER_END = "resume-after-end"
STOP = "stop"
ISOLATION = "isolation"
SEARCH = "search"
# The label of the cases that disturb the server itself.
DEPLOY = "deploy"


@dataclass(frozen=True)
class ServerCase:
    """`aspect` is one of the above, or the name of a scenario."""

    profile: str
    job: str
    label: str
    aspect: str

    @property
    def prefix(self) -> str:
        return "/".join(filter(None, (self.profile, self.job, self.label)))

    @property
    def kind(self) -> str:
        """The aspect without its variation."""
        return self.aspect.partition("[")[0]

    @property
    def name(self) -> str:
        return f"{self.prefix}/{self.aspect}"


class ReaderFaults(NamedTuple):
    """The faults of one reader, under the aspect of its case."""

    aspect: str
    faults: Sequence[FaultSpec]


class Deploy(NamedTuple):
    """What is done to the server during one run, under the aspect of its case."""

    aspect: str
    faults: Sequence[FaultSpec]
    # The only profiles that it is for, if it names any.
    profiles: Sequence[str] = ()


class NotCovered(TargetError):
    """A run's cases cannot be tried on this target, through nobody's fault."""
