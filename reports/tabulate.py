"""Gates each pinned release, and writes README.md beside this file: `make releases`."""

from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import deployed
import stream_harness
from real_gateways import litellm, litellm_options, nginx, vite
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
DEPLOYED = {
    "langgraph-api 0.10.3": partial(deployed.langgraph_dev, "langgraph-api-0.10.3"),
    "langgraph-api 0.16.7": deployed.langgraph_dev,
    "@langchain/langgraph-cli 1.7.0": deployed.langgraph_js,
    "aegra-api 0.11.0": deployed.aegra,
}
PROXIES = {
    "nginx": nginx,
    "nginx, HTTP/1.0 and buffering": partial(nginx, "proxy_http_version 1.0; proxy_buffering on;"),
    **{
        f"vite {version}": partial(vite, f"vite-{version}")
        for version in ("4.3.9", "4.4.0", "8.4.6")
    },
}
LITELLM = ("1.87.0", "1.96.0", "1.108.36")
MODEL_APIS = ("openai-chat", "anthropic")
# A gateway is also held to these rules of servers and clients.
ALSO_FOR_GATEWAYS = ("grammar", "isolation", "timely", "backoff")
DEPLOY_PREAMBLE = """\
## Deploys

Each server runs its graph `long` under [`--deploy`](../docs/deploys.md). Aegra has two replicas,
Postgres and Redis, and the others keep their runs in memory. A cell names the symptoms found
under that fault. A dash means that the fault does not apply, or was not covered.

langgraph-api saves its runs at SIGTERM and every 10 s. When a save falls between a run's start
and the SIGKILL, 0.16.7 runs the job again, and `kill[producer]` gives **id-reused** in place of
**hang**.

"""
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


def is_row(rule, side):
    if side == "gateway":
        return rule.side == side or rule.name in ALSO_FOR_GATEWAYS
    return rule.side in (side, "both")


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
            if is_row(rule, side)
        ),
    ]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def deploy_cell(result, fault):
    cases = [case for case in result.cases if case.name.partition("/deploy/")[2] == fault]
    found = {id for case in cases for id in case.findings}
    symptoms = {
        finding.id.rpartition("/")[2].partition("@")[0]: finding.level
        for finding in result.findings
        if finding.id in found
    }
    named = (
        f"**{name}**" if level == "error" else name for name, level in sorted(symptoms.items())
    )
    return ", ".join(named) or ("held" if any(case.outcome == "passed" for case in cases) else "-")


def replicas_cell(result):
    if not any(case.name.endswith("/rolling-restart") for case in result.cases):
        return "-"
    found = (each for each in result.findings if each.replicas > 1 and each.rule != "recovery")
    return ", ".join(sorted({f"`{finding.rule}`" for finding in found})) or "none"


def deploy_table(results):
    names = (case.name for result in results.values() for case in result.cases)
    faults = sorted({name.partition("/deploy/")[2] for name in names} - {""})
    rows = [
        ["", *results],
        ["---"] * (len(results) + 1),
        ["Rules broken only across replicas", *map(replicas_cell, results.values())],
        *(
            [f"`{fault}`", *(deploy_cell(result, fault) for result in results.values())]
            for fault in faults
        ),
    ]
    return DEPLOY_PREAMBLE + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def gate_deploys(out):
    results = {}
    for name, server in DEPLOYED.items():
        with server() as options:
            cases = None if "replicas" in options else "/deploy/"
            results[name] = result = stream_harness.run(cases, out=out, **options).result
        print(name, result.verdict, f"{result.seconds:.0f} s")
    return results


def gateway_tables(out):
    proxies = {}
    for name, proxy in PROXIES.items():
        with proxy() as options:
            proxies[name] = stream_harness.run(profile="openai-chat", out=out, **options).result
    yield table("Proxies, relaying `openai-chat`", "gateway", proxies)
    for version in LITELLM:
        results = {}
        with litellm(f"litellm-{version}") as gateway:
            for front, back in product(MODEL_APIS, repeat=2):
                options = gateway | litellm_options(front, back)
                results[f"{front} to {back}"] = stream_harness.run(out=out, **options).result
        yield table(f"LiteLLM {version}", "gateway", results)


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
    tables += [table("Servers", "server", servers), deploy_table(gate_deploys(out))]
    tables += gateway_tables(out)
    page = "\n".join((PREAMBLE, *tables))
    Path(__file__).with_name("README.md").write_text(page, "utf-8")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(folder)
