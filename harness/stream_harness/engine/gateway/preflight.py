"""Sends one plain request through the gateway, and says what to change if it does not reach us."""

from stream_harness.engine.client.cases import Case
from stream_harness.engine.gateway.marks import MARK_HEADER, mark_in
from stream_harness.engine.gateway.runner import GatewayRunner
from stream_harness.engine.gateway.scheduler import was_turned_away
from stream_harness.engine.target import needs_credentials
from stream_harness.model.errors import TargetError
from stream_harness.model.trace import Request
from stream_harness.rules.exchange import Exchange
from stream_harness.rules.gateway.crossing import failure_words
from stream_harness.rules.wording import shorten


async def connect(runner: GatewayRunner, control: Case) -> None:
    """Listens only now, since pytest's workers all list the cases and only one runs them."""
    await runner.provider.start()
    runner.exits.push_async_callback(runner.provider.close)
    trial = await runner.run(control)
    if was_turned_away(trial):
        public = runner.judge.read(trial.records).exchanges[0]
        stray = runner.provider.stray
        raise TargetError(_about_a_stray(runner, stray) if stray else _nothing_came(runner, public))


def _nothing_came(runner: GatewayRunner, public: Exchange) -> str:
    response, words = public.response, shorten(failure_words(public))
    if response and response.injected:
        return f"cannot reach the gateway at {runner.driver.upstream.name}: {words}"
    if response and response.status in (401, 403):
        return f"{needs_credentials(response.status)}\nIt said: {words}"
    answered_itself = public.delivered.events and words == "no answer"
    instead = "It answered by itself" if answered_itself else f"It gave {words}"
    return (
        f"no request from the gateway came to {runner.provider.address}. {instead}\n"
        f"Point the gateway's provider at http://{runner.provider.address}, under any path and "
        "with any key (LiteLLM: `api_base`; nginx: `proxy_pass`), and name the model that goes "
        """there with --input '{"model": "NAME"}'"""
    )


def _about_a_stray(runner: GatewayRunner, stray: Request) -> str:
    came = f"{stray.method} {stray.url.partition('?')[0]} came to {runner.provider.address}"
    back = runner.driver.back
    if not mark_in(stray):
        return (
            f"{came}, but without the word that tells our cases apart. The gateway must pass on "
            f"the prompt, the URL's query or the header {MARK_HEADER}"
        )
    for profile in runner.judge.profiles:
        is_claimed = any(surface.claims(stray) for surface in profile.surfaces)
        if is_claimed and not profile.surfaces[0].known_by_url:
            name = profile.name
            return f"{came}, which is {name} and not {back.name}: add --upstream-profile {name}"
    return (
        f"{came}, and does not ask for a stream of {back.name}. Have the gateway stream from its "
        "provider, or name what it speaks there with --upstream-profile"
    )
