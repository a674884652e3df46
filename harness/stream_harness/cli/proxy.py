import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from stream_harness.cli.options import VERDICT, address, listen, settings_options
from stream_harness.engine.live.command import CONTROL_VARIABLE, URL_VARIABLE
from stream_harness.engine.live.log import TrafficLog
from stream_harness.engine.live.proxy_command import ProxyCommand
from stream_harness.engine.privacy import redactor_for
from stream_harness.model.errors import InputError, UsageError
from stream_harness.model.trace import FaultSpec
from stream_harness.proxy.listening import server_context
from stream_harness.report import file_kinds
from stream_harness.report.destinations import (
    Output,
    reports_to_standard_output,
    settings_for_reports,
)
from stream_harness.report.escaping import visible

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("proxy")
@click.argument("program", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--upstream", required=True, metavar="URL", help="The server to stand in front of.")
@listen("127.0.0.1:0")
@click.option("--fault", multiple=True, metavar="SPEC", help="See `list faults`. Repeatable.")
@click.option("--scenario", type=_FILE, help="Arm the faults of this scenario.")
@click.option(
    "--chaos", type=float, metavar="RATE", help="Break this share of the streams, 0 to 1."
)
@click.option("--harsh", is_flag=True, help="Let chaos also refuse, repeat, drop and cut anywhere.")
@click.option("--record", type=_FILE, help="Keep the trace, redacted, in this file.")
@click.option("--env", multiple=True, metavar="NAME", help="Give COMMAND the URL in this too.")
@click.option("--control", metavar="HOST:PORT", callback=address, help="Serve the control API.")
@click.option("--tls-cert", type=_FILE, help="Listen with TLS, showing this PEM certificate.")
@click.option("--tls-key", type=_FILE, help="Its key, if that is in another file.")
@click.option("--mitm", is_flag=True, help="Listen as an HTTPS_PROXY, through mitmproxy.")
@click.option("--quiet", is_flag=True, help="No live log.")
@settings_options("seed", "profile", "ca_file", *VERDICT)
def command(
    program: tuple[str, ...],
    upstream: str,
    listen: tuple[str, int],
    fault: tuple[str, ...],
    scenario: Path | None,
    chaos: float | None,
    harsh: bool,
    record: Path | None,
    env: tuple[str, ...],
    control: tuple[str, int] | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    mitm: bool,
    quiet: bool,
    **given: Any,
) -> None:
    """Stand between your application and its server, break streams, and judge on exit.

    End it with Ctrl-C or SIGTERM. With a COMMAND, it runs that with the proxy's URL in
    STREAM_HARNESS_URL, and ends when that does.
    """
    settings = settings_for_reports(
        given | {"target_url": upstream},
        [scenario, tls_cert, tls_key],
        [Output("--record", record, file_kinds.TRACE)],
    )
    for wrong, message in (
        (harsh and chaos is None, "--harsh needs --chaos"),
        (env and not program, "--env needs a command, after --"),
        (not all(map(str.isidentifier, env)), "--env takes a variable's name alone"),
        (tls_key and not tls_cert, "--tls-key needs --tls-cert"),
        (tls_cert and mitm, "--mitm makes its own certificates, so it takes no --tls-cert"),
    ):
        if wrong:
            raise UsageError(message)
    taken = bool(program) or reports_to_standard_output(settings)
    conclusion, status = ProxyCommand(
        settings=settings,
        listen=listen,
        faults=[*(_faults_in(scenario) if scenario else ()), *fault],
        record=record,
        chaos=chaos,
        harsh=harsh,
        tls=server_context(tls_cert, tls_key) if tls_cert else None,
        mitm=mitm,
        control=control,
        command=program,
        url_variables=env,
        watch=None if quiet else TrafficLog(redactor_for(settings), _log),
        announce=lambda environment: click.echo(_greeting(environment), err=taken),
    ).run()

    from stream_harness.cli.outcome import finish

    finish(settings, conclusion, status)


def _faults_in(scenario: Path) -> list[FaultSpec]:
    from stream_harness.engine.scenarios import load_variations

    first, *others = load_variations([str(scenario)])
    if others:
        raise InputError(
            scenario, f"it holds {len(others) + 1} cases, and a proxy can arm only one"
        )
    if first.scenario.trace:
        raise InputError(scenario, "it plays a recording; use `replay --listen` for that")
    return first.faults


def _greeting(environment: dict[str, str]) -> str:
    forward = environment.get("HTTPS_PROXY")
    lines = [f"Listening on {forward or environment[URL_VARIABLE]}"]
    if forward:
        lines.append(f"Set HTTPS_PROXY to that, and trust {environment['SSL_CERT_FILE']}")
    if CONTROL_VARIABLE in environment:
        lines.append(f"Control API on {environment[CONTROL_VARIABLE]}")
    return "\n".join(lines)


def _log(line: str, trouble: bool) -> None:
    line = visible(line)
    # A log that nobody reads any more must not break the streams.
    with suppress(OSError):
        sys.stderr.write(
            f"{click.style(line, 'yellow') if trouble and sys.stderr.isatty() else line}\n"
        )
