"""Which options make a gateway's gate, and which do not go with it."""

from stream_harness.model.addresses import host_and_port
from stream_harness.model.errors import UsageError
from stream_harness.model.settings import Settings

_NOT_FOR_A_GATEWAY = (
    *("target_url", "target_cmd", "client", "client_cmd"),
    *("sweep", "workload", "assistant", "golden", "traces"),
)


def check_gateway_options(settings: Settings) -> None:
    if not settings.gateway_url:
        if settings.listen or settings.upstream_profile:
            raise UsageError("--listen and --upstream-profile go with --gateway-url")
        return
    for name in _NOT_FOR_A_GATEWAY:
        if getattr(settings, name):
            raise UsageError(f"--{name.replace('_', '-')} does not go with --gateway-url")
    if not settings.listen:
        raise UsageError("--gateway-url needs --listen HOST:PORT, where the gateway's provider is")
    if not host_and_port(settings.listen)[1]:
        raise UsageError("--listen needs the port that the gateway is pointed at, and not 0")
    if len(settings.profile) != 1:
        raise UsageError(
            "--gateway-url needs one --profile, for what the gateway speaks to its readers; "
            "see `stream-harness list profiles`"
        )
