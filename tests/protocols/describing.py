"""Profile files and captures for the tests of profiles that are data."""

import json
import re
from pathlib import Path

from stream_harness.model.trace import Data, End, Request, Response
from stream_harness.rules.judge import Judge

ROOT = Path(__file__).parents[2]
DOCUMENTED = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/profiles.md").read_text(), re.S)[1]


def connection(conn, method, url, body, headers=None, sent="", how="eof", status=200):
    return [
        Request(conn, conn, method, url, headers or {}, json.dumps(body) if body else ""),
        Response(conn, conn, status, {"content-type": "text/event-stream"}),
        Data(conn, conn, sent),
        End(conn, conn, "server", how),
    ]


def findings(records, profiles=None):
    judge = Judge(profiles)
    judgement = judge.judge(judge.read(records))
    assert not judgement.unsure
    return {f"{one.level} {one.rule}/{one.symptom}" for one in judgement.violations}
