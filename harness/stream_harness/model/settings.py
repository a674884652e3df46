"""Every option, defined once for the command line, pytest and `[tool.stream-harness]`.

pytest imports this module at every start, so it imports next to nothing.
"""

from dataclasses import dataclass, field
from typing import Any


def _option(
    help: str, metavar: str = "", default: Any = None, kind: type = str, repeats: bool = False
) -> Any:
    about = {"help": help, "metavar": metavar, "kind": kind, "repeats": repeats or default == ()}
    return field(default=default, metadata=about)


# With no repr, a traceback cannot show the headers.
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Settings:
    target_url: str | tuple[str, ...] | None = _option(
        "The server to test. Repeat it for each replica.", "URL", repeats=True
    )
    target_cmd: str | None = _option(
        "A shell command that starts the server to test, on {port} or $PORT.", "CMD|@FILE"
    )
    replicas: int | None = _option("How many copies of --target-cmd to start.", "N", kind=int)
    store: tuple[str, ...] = _option(
        "A store such as Redis, to break. The server must connect to "
        "{NAME} or $NAME_ADDRESS instead. Repeatable.",
        "NAME=HOST:PORT",
        (),
    )
    deploy: bool = _option(
        "Add the cases that restart the server and break its stores.", default=False
    )
    restart_cmd: str | None = _option(
        "Under --deploy, a shell command that restarts the server of --target-url.", "CMD|@FILE"
    )
    recovery_timeout: float = _option(
        "How long a stream may take to go on or to fail, once its server is back.",
        "SECONDS",
        90.0,
        float,
    )
    client: str | None = _option("The client to test; see `list clients`.", "NAME")
    client_cmd: str | None = _option(
        "The command that runs your own driver, for a client that is not built in.", "CMD"
    )
    client_python: str | None = _option(
        "The Python interpreter in which the client is installed.", "PATH"
    )
    client_dir: str | None = _option("The Node project in which the client is installed.", "DIR")
    gateway_url: str | None = _option("The base URL of the gateway to test.", "URL")
    listen: str | None = _option("Where the harness plays the gateway's provider.", "HOST:PORT")
    upstream_profile: str | None = _option(
        "What the gateway speaks to its provider, if not --profile.", "NAME"
    )
    profile: tuple[str, ...] = _option(
        "A profile's name or YAML file. Repeatable; detected when left out.", "NAME", ()
    )
    assistant: str | None = _option("The LangGraph assistant or graph to run.", "ID")
    input: str | None = _option("The run's input.", "JSON|@FILE")
    respond: str | None = _option(
        "The answer to a LangGraph interrupt. Without it, none is given.", "JSON"
    )
    workload: str | None = _option("A YAML file of several inputs to run.", "FILE")
    golden: str | None = _option(
        "A trace from `record` that the stream must match, or a folder of them.", "PATH"
    )
    header: tuple[str, ...] = _option(
        "A header to send to the target. Repeatable.", "'NAME: VALUE'", ()
    )
    other_header: tuple[str, ...] = _option(
        "A second user's credentials, which must not open the first one's streams. Repeatable.",
        "'NAME: VALUE'",
        (),
    )
    ca_file: str | None = _option("The CA certificate to verify the target with.", "FILE")
    max_runs: int | None = _option(
        "The most runs to start on a target: 20, or 1 for a YAML profile off loopback.",
        "N",
        kind=int,
    )
    run_timeout: float = _option("How long one run may take on a target.", "SECONDS", 300.0, float)
    scenario: tuple[str, ...] = _option(
        "Run these scenario files or folders. Repeatable; `builtin` adds ours.", "PATH", ()
    )
    traces: tuple[str, ...] = _option("A folder of saved incidents to test.", "DIR", ())
    slow: bool = _option("Include the cases that take minutes.", default=False)
    sweep: bool = _option("Cut a stream at every byte, with each ending.", default=False)
    seed: int = _option("The seed for the random faults.", "N", 0, int)
    known: str | None = _option("A file of known findings, which do not fail the gate.", "FILE")
    write_known: str | None = _option("Write this run's findings to a file for --known.", "FILE")
    level: tuple[str, ...] = _option("A rule's level: error, warning or off.", "RULE=LEVEL", ())
    strict: bool = _option("Fail on warnings too.", default=False)
    verbose: bool = _option("Print every finding in full, however long that is.", default=False)
    json: str | None = _option("Write the result as JSON; - is standard output.", "FILE")
    junit: str | None = _option("Write the result as JUnit XML.", "FILE")
    markdown: str | None = _option("Write a Markdown summary.", "FILE")
    html: str | None = _option("Write the HTML report.", "FILE")
    out: str = _option(
        "Where the traces and scenarios of findings are kept.", "DIR", "reports/runs"
    )

    @property
    def target_urls(self) -> tuple[str, ...]:
        given = self.target_url or ()
        return (given,) if isinstance(given, str) else tuple(given)

    @property
    def first_target_url(self) -> str:
        return self.target_urls[0] if self.target_url else ""

    @property
    def has_target(self) -> bool:
        """Whether there is a real server, and not only the embedded one."""
        return bool(self.target_url or self.target_cmd)

    @property
    def replica_count(self) -> int:
        return self.replicas or len(self.target_urls) or 1

    @property
    def tests_client(self) -> bool:
        return bool(self.client or self.client_cmd)
