"""The JSON Schema of a result. Running this module prints docs/result.schema.json."""

from typing import Any

import msgspec

from stream_harness.model.verdict import RESULT_FORMAT, Result
from stream_harness.report.files import json_text


def result_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Result)
    result = schema["$defs"]["Result"]
    result["properties"]["format"] = {"const": RESULT_FORMAT}
    result["required"].insert(0, "format")
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": "A stream-harness result", **schema}


if __name__ == "__main__":
    print(json_text(result_schema()), end="")
