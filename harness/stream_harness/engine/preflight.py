"""Finds out what a target speaks and what to run on it, before any run starts."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from stream_harness.engine.deploy.fleet import Replica
from stream_harness.engine.jobs import completed, jobs_in
from stream_harness.engine.server.protocol import ServerSupport
from stream_harness.engine.target import Target, needs_credentials
from stream_harness.model.errors import TargetError, UsageError
from stream_harness.model.scenario import Job
from stream_harness.model.trace import End, Record
from stream_harness.peers.json_api import Refused
from stream_harness.protocols.base import Profile, load_part

_REACH_SECONDS = 15


@dataclass
class Speaker:
    """A protocol that the target speaks: which of its profiles, and the jobs to run in them."""

    support: ServerSupport
    profiles: list[Profile]
    jobs: list[Job]


@dataclass
class Survey:
    speakers: list[Speaker]
    version: str = ""

    @property
    def profiles(self) -> list[str]:
        return [profile.name for speaker in self.speakers for profile in speaker.profiles]

    @property
    def jobs(self) -> list[Job]:
        return self.speakers[0].jobs if self.speakers else []


async def survey(target: Target, asked: list[str]) -> Survey:
    given = jobs_in(target.settings)
    if target.embedded:
        profiles = [target.profiles[name] for name in asked] or list(target.profiles)
        spoken = _by_support(target, profiles)
    else:
        for replica in target.fleet.replicas:
            await _reach(target, replica)
        spoken = await (_confirm(target, asked) if asked else _detect(target))
    speakers = []
    for support, profiles in spoken.items():
        jobs = await support.check(profiles, given)
        speakers.append(Speaker(support, profiles, completed(jobs, target.settings)))
        if not target.is_local and target.settings.max_runs is None:
            target.max_runs = min(target.max_runs, support.remote_runs)
    version = "" if target.embedded else await speakers[0].support.version()
    return Survey(speakers, version)


async def _reach(target: Target, replica: Replica) -> None:
    """Any answer will do."""
    records: list[Record] = []
    name = replica.upstream.name
    try:
        with suppress(TargetError):
            await target.ping(replica, _REACH_SECONDS, records.append)
    except TimeoutError:
        raise TargetError(f"{name} did not answer within {_REACH_SECONDS} s") from None
    for record in records:
        if isinstance(record, End) and record.how == "error":
            raise TargetError(f"cannot reach {name}: {record.detail}")


def _by_support(target: Target, profiles: Iterable[Profile]) -> dict[ServerSupport, list[Profile]]:
    grouped: dict[ServerSupport, list[Profile]] = {}
    for profile in profiles:
        if profile.server:
            grouped.setdefault(target.shared(load_part(profile.server)), []).append(profile)
    return grouped


async def _confirm(target: Target, asked: list[str]) -> dict[ServerSupport, list[Profile]]:
    profiles = [target.profiles[name] for name in asked]
    for profile in profiles:
        if not profile.server:
            raise UsageError(f"{profile.name} does not say how a server is run: it has no `server`")
    spoken = _by_support(target, profiles)
    if len(spoken) > 1:
        raise UsageError(f"one gate cannot test all of {', '.join(asked)}; run one for each")
    return spoken


async def _detect(target: Target) -> dict[ServerSupport, list[Profile]]:
    refusals: list[Refused] = []
    # A URL that is a stream itself is sent nothing else, and such profiles come last.
    for support in reversed(_by_support(target, target.profiles)):
        try:
            if names := await support.detect():
                return {support: [target.profiles[name] for name in names]}
        except Refused as refusal:
            refusals.append(refusal)
    raise _not_recognised(refusals)


def _not_recognised(refusals: list[Refused]) -> TargetError:
    for refusal in refusals:
        if refusal.status in (401, 403):
            return TargetError(needs_credentials(refusal.status))
    for refusal in refusals:
        if refusal.status < 400 or refusal.status == 429 or refusal.status >= 500:
            return refusal
    met = "".join(f" {refusal}." for refusal in refusals[:1])
    return TargetError(
        f"the target is neither an event stream nor a server that can be recognised.{met}\n"
        "Name its protocol with --profile (see `stream-harness list profiles`), "
        "or draft a profile of your own with `stream-harness init`"
    )
