"""Gates each pinned release, and writes README.md beside this file: `make releases`."""

from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import stream_harness
from releases import WORKLOAD, langgraph_dev, node_client, python_client
from stream_harness.rules.catalogue import RULES

CLIENTS = {
    **{
        f"langgraph-sdk {version}": python_client("langgraph-py", f"langgraph-sdk-{version}")
        for version in ("0.4.10", "0.4.11", "0.4.17")
    },
    "@langchain/langgraph-sdk": node_client("langgraph-js"),
    "eventsource": node_client("eventsource"),
    "httpx-sse": python_client("httpx-sse", "httpx-sse"),
    "@microsoft/fetch-event-source": node_client("fetch-event-source"),
    "Chromium": {"client": "browser"},
}
MODEL_CLIENTS = {
    **{
        name: python_client(name, name)
        for name in ("openai", "anthropic", "google-genai", "ollama")
    },
    "openai (npm)": node_client("openai-js"),
    "@anthropic-ai/sdk": node_client("anthropic-js"),
    "@google/genai": node_client("google-genai-js"),
    "ollama (npm)": node_client("ollama-js"),
}
AGENT_CLIENTS = {
    "mcp": python_client("mcp", "mcp"),
    "@modelcontextprotocol/client": node_client("mcp-js"),
    "ai": node_client("ai"),
    "@ag-ui/client": node_client("ag-ui"),
    "a2a-sdk": python_client("a2a", "a2a-sdk"),
}
SERVERS = ("langgraph-api-0.10.3", "langgraph-api-0.16.7")
PREAMBLE = """\
# Real releases

`make releases` writes this page. It runs the default gate on each release: a client against the
embedded server, and a server as `langgraph dev` with `fixtures/graphs/workload.yaml`. A cell
names the symptoms found under that [rule](../docs/rules.md), errors in bold. "held" means that
the rule had evidence and no finding, and a dash that it had none.
"""


def cell(result, rule):
    symptoms = defaultdict(set)
    for finding in result.findings:
        if finding.rule == rule:
            symptoms[finding.id.rpartition("/")[2]].add(finding.level)
    named = (
        f"**{name}**" if "error" in levels else name for name, levels in sorted(symptoms.items())
    )
    judged = any(rule in rules for rules in result.evidence.values())
    return ", ".join(named) or ("held" if judged else "-")


def table(title, side, results):
    def count(result, level):
        return str(sum(finding.level == level for finding in result.findings))

    rows = [
        ["", *results],
        ["---"] * (len(results) + 1),
        ["Verdict", *(result.verdict for result in results.values())],
        ["Errors, by id", *(count(result, "error") for result in results.values())],
        ["Warnings, by id", *(count(result, "warning") for result in results.values())],
        ["Cases", *(f"{result.counts.cases:,}" for result in results.values())],
        *(
            [f"`{rule.name}`", *(cell(result, rule.name) for result in results.values())]
            for rule in RULES
            if rule.side in (side, "both")
        ),
    ]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def gate_clients(options_by_name, out):
    clients = {}
    for name, options in options_by_name.items():
        result = stream_harness.run(out=out, **options).result
        version = result.subject["client_version"]
        clients[name if name.endswith(version) else f"{name} {version}"] = result
        print(name, result.verdict, f"{result.seconds:.0f} s")
    return clients


def main(out):
    groups = {"Clients": CLIENTS, "Model clients": MODEL_CLIENTS, "Agent clients": AGENT_CLIENTS}
    tables = [table(title, "client", gate_clients(group, out)) for title, group in groups.items()]
    servers = {}
    for release in SERVERS:
        with langgraph_dev(release) as url:
            result = stream_harness.run(target_url=url, workload=WORKLOAD, out=out).result
        servers[" ".join(release.rsplit("-", 1))] = result
        print(release, result.verdict, f"{result.seconds:.0f} s")
    page = "\n".join((PREAMBLE, *tables, table("Servers", "server", servers)))
    Path(__file__).with_name("README.md").write_text(page, "utf-8")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(folder)
