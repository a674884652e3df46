# Stream bugs of real releases. `make history` gates each release here, and writes ../history.md.
#
#   package, registry  What is installed: from pypi unless it says npm. `beside` is installed with it.
#   buggy, fixed       The releases. There is no `fixed` where we know of none.
#   client, server     The built-in driver, or a server of servers.py.
#   calls              The ways of calling that the report concerns, as for -k. It names no scenario.
#   source             The public thread or changelog.
#   expects            Globs on the id of a finding that stands for this bug.
#   in_case            A glob on the case that must show it, where two bugs share an id.
#   blind              It was chosen before anyone knew whether the gate catches it.
#   missed_at_first    The gate of that day missed it.
#   note               Follows the bug in the table.

- bug: A call hangs for ever once its stream is cut and cannot be resumed
  package: mcp
  buggy: 1.26.0
  fixed: 2.4.1
  client: mcp
  calls: mcp/stream.text/
  source: https://github.com/modelcontextprotocol/python-sdk/issues/1811
  expects: [no-silent-end/*/hang-after-*]

- bug: A resume that always gets 200 and an empty body is retried without end
  package: mcp
  buggy: 2.4.1
  client: mcp
  calls: mcp/stream.text/
  source: https://github.com/modelcontextprotocol/python-sdk/issues/2393
  expects: [retry-limit/*]
  in_case: "*/accepted-then-empty"

- bug: The standalone GET is reopened without end
  package: mcp
  buggy: 2.4.1
  client: mcp
  calls: mcp/stream.text/
  source: https://github.com/modelcontextprotocol/python-sdk/issues/3257
  expects: [retry-limit/*]
  in_case: "*/side-stream-empty"

- bug: An error is logged for a legal stream
  package: mcp
  buggy: 2.4.1
  client: mcp
  calls: mcp/stream.text/
  expects: [delivery/*/error-logged*]

- bug: A POST is sent again after a cut, and the answer starts over
  package: "@microsoft/fetch-event-source"
  registry: npm
  buggy: 2.0.1
  client: fetch-event-source
  calls: openai-chat/stream/
  source: https://github.com/Azure/fetch-event-source/issues/69
  expects: [dedup/*/answer-restarted, single-run/*]

- bug: An event with no id does not inherit the last one
  package: eventsource
  registry: npm
  buggy: 5.1.0
  fixed: 5.1.1
  client: eventsource
  calls: sse/sse/
  source: https://github.com/EventSource/eventsource/pull/358
  expects: [delivery/*/id-not-inherited]

- bug: After a 401, `thread.output` resolves with a stale value
  package: "@langchain/langgraph-sdk"
  registry: npm
  beside: ["@langchain/core@1.5.1"]
  buggy: 1.18.3
  client: langgraph-js
  calls: langgraph-events/threads.stream.output/
  expects: [no-silent-end/*/stale-after-hook]

- bug: A block with only `retry` raises
  package: openai
  buggy: 3.77.0
  client: openai
  calls: openai-chat/stream/sync/
  source: https://github.com/openai/openai-python/issues/2722
  expects: [delivery/*@bare-block-retry]

- bug: U+2028 in a delta ends its line
  package: openai
  beside: [httpx==0.27.2]
  buggy: 1.13.3
  fixed: 1.16.2
  client: openai
  calls: openai-chat/stream/sync/
  source: https://github.com/openai/openai-python/blob/main/CHANGELOG.md
  expects: [delivery/*@line-separator]

- bug: A character that is split across reads is garbled
  package: "@google/genai"
  registry: npm
  buggy: 1.8.0
  fixed: 1.10.0
  client: google-genai-js
  calls: gemini/stream/
  source: https://github.com/googleapis/js-genai/issues/764
  expects: [delivery/*non-ascii*]

- bug: The lines of `data` are joined with no newline
  package: langgraph-sdk
  buggy: 0.4.0
  fixed: 0.4.10
  client: langgraph-py
  calls: sse/sse/decoder/
  source: https://github.com/langchain-ai/langgraph/issues/7915
  expects: [delivery/*/invalid-json-accepted]

- bug: It cannot resume from an id outside ASCII
  package: langgraph-sdk
  buggy: 0.4.17
  client: langgraph-py
  calls: langgraph-runs/runs.join_stream/sync/
  expects: [reconnect/*/gave-up:odd-id]

- bug: Async `subscribe` hangs once its queue of unread events is full
  package: langgraph-sdk
  buggy: 0.4.17
  client: langgraph-py
  calls: langgraph-events/threads.stream.subscribe/async/
  expects: [capacity/*/unread-events]

- bug: A large event raises "Chunk too big"
  package: google-genai
  beside: [aiohttp]
  buggy: 1.70.0
  client: google-genai
  calls: gemini/stream/async/
  source: https://github.com/googleapis/python-genai/issues/2248
  expects: [capacity/*/event-size]

- bug: Events that end in CRLF are not parsed
  package: "@ag-ui/client"
  registry: npm
  buggy: 1.0.5
  client: ag-ui
  calls: ag-ui/stream/
  expects: [delivery/*@line-ends-crlf]

- bug: A stream that ends with no terminal event counts as a success
  package: "@ag-ui/client"
  registry: npm
  buggy: 1.0.5
  client: ag-ui
  calls: ag-ui/stream/
  source: https://github.com/ag-ui-protocol/ag-ui/issues/2300
  expects: [no-silent-end/*/partial-after-clean-end]

- bug: A character that is split across reads is garbled
  package: ollama
  registry: npm
  buggy: 0.6.0
  fixed: 0.6.2
  client: ollama-js
  calls: ollama/stream/
  source: https://github.com/ollama/ollama-js/issues/255
  expects: [delivery/*non-ascii*]

- bug: A CR in `data` is sent as it is, and ends the line
  package: hono
  registry: npm
  beside: ["@hono/node-server@1.19.9"]
  buggy: 4.11.5
  fixed: 4.11.6
  server: hono
  source: https://github.com/honojs/hono/issues/4028
  expects: ["*/stray-cr"]

- bug: U+2028 in `data` ends its line
  package: httpx-sse
  beside: [httpx==0.28.1]
  buggy: 0.4.1
  fixed: 0.4.2
  client: httpx-sse
  calls: sse/sse/sync/
  source: https://github.com/florimondmanca/httpx-sse/issues/34
  expects: [delivery/*line-separator*]
  blind: true

- bug: The new line parser is slow
  package: httpx-sse
  beside: [httpx==0.28.1]
  buggy: 0.4.2
  fixed: 0.4.3
  client: httpx-sse
  calls: sse/sse/sync/
  source: https://github.com/florimondmanca/httpx-sse/blob/master/CHANGELOG.md
  note: It takes 120 ms for a MiB, and the fix 2. Both are linear, and a limit on speed would depend on
    the machine
  missed_at_first: true
  expects: [capacity/*/quadratic-time]
  blind: true

- bug: A CRLF that is split across reads makes two events of one
  package: eventsource-parser
  registry: npm
  beside: [eventsource@3.0.7]
  buggy: 3.0.3
  fixed: 3.0.5
  client: eventsource
  calls: sse/sse/
  source: https://github.com/rexxars/eventsource-parser/issues/17
  expects: [delivery/*/misread@*split*]
  blind: true

- bug: An event that spans many chunks takes quadratic time
  package: eventsource-parser
  registry: npm
  beside: [eventsource@3.0.7]
  buggy: 3.0.7
  fixed: 3.0.8
  client: eventsource
  calls: sse/sse/
  source: https://github.com/rexxars/eventsource-parser/blob/main/CHANGELOG.md
  expects: [capacity/*/quadratic-time]
  blind: true

- bug: An `id` with a NUL wipes the id before it
  package: eventsource-parser
  registry: npm
  beside: [eventsource@3.0.7]
  buggy: 3.0.8
  fixed: 3.1.1
  client: eventsource
  calls: sse/sse/
  source: https://github.com/rexxars/eventsource-parser/blob/main/CHANGELOG.md
  expects: [cursor-*]
  missed_at_first: true
  in_case: "*nul*"
  blind: true

- bug: A character that is split across reads is garbled
  package: openai
  registry: npm
  buggy: 4.83.0
  fixed: 4.84.0
  client: openai-js
  calls: ollama/stream/
  note: Only `Stream.fromReadableStream` has it, as the SSE reader decodes whole events
  missed_at_first: true
  source: https://github.com/openai/openai-node/blob/main/CHANGELOG.md
  expects: [delivery/*non-ascii*]
  blind: true

- bug: Mixed line ends are mishandled
  package: openai
  registry: npm
  buggy: 7.4.0
  fixed: 7.5.0
  client: openai-js
  calls: openai-responses/stream/
  source: https://github.com/openai/openai-node/blob/main/CHANGELOG.md
  expects: [delivery/*line-ends-mixed*]
  blind: true

- bug: The SSE buffer is copied in quadratic time
  package: openai
  registry: npm
  buggy: 7.4.0
  fixed: 7.5.0
  client: openai-js
  calls: openai-responses/stream/
  source: https://github.com/openai/openai-node/blob/main/CHANGELOG.md
  expects: [capacity/*/quadratic-time]
  blind: true

- bug: The stream does not finish at `[DONE]` while its connection stays open
  package: openai
  registry: npm
  buggy: 7.4.0
  fixed: 7.5.0
  client: openai-js
  calls: openai-chat/stream/
  source: https://github.com/openai/openai-node/blob/main/CHANGELOG.md
  expects: [no-silent-end/*/hang*]
  missed_at_first: true
  blind: true

- bug: A character that is split across reads is garbled
  package: "@anthropic-ai/sdk"
  registry: npm
  buggy: 0.36.3
  fixed: 0.37.0
  client: anthropic-js
  calls: ollama/stream/
  note: Only `Stream.fromReadableStream` has it, as the SSE reader decodes whole events
  missed_at_first: true
  source: https://github.com/anthropics/anthropic-sdk-typescript/blob/main/CHANGELOG.md
  expects: [delivery/*non-ascii*]
  blind: true

- bug: Special line characters end a line
  package: "@anthropic-ai/sdk"
  registry: npm
  buggy: 0.19.1
  fixed: 0.19.2
  client: anthropic-js
  calls: anthropic/stream/
  source: https://github.com/anthropics/anthropic-sdk-typescript/blob/main/CHANGELOG.md
  expects: [delivery/*@line-separator]
  blind: true

- bug: Lines are decoded wrongly
  package: anthropic
  beside: [httpx==0.27.2]
  buggy: 0.21.3
  fixed: 0.22.0
  client: anthropic
  calls: anthropic/stream/sync/
  source: https://github.com/anthropics/anthropic-sdk-python/blob/main/CHANGELOG.md
  expects: [delivery/*@line-separator]
  blind: true

- bug: A comment line crashes the client
  package: a2a-sdk
  beside: [httpx==0.28.1]
  buggy: 0.3.22
  fixed: 0.3.23
  client: a2a
  calls: a2a-0.3/stream/
  source: https://github.com/a2aproject/a2a-python/blob/main/CHANGELOG.md
  expects: [delivery/*heartbeat*, delivery/*comment*, delivery/*bare-block-id]
  blind: true

- bug: An event of several `data` lines is not parsed
  package: google-genai
  buggy: 1.73.1
  fixed: 1.74.0
  client: google-genai
  calls: gemini/stream/sync/
  source: https://github.com/googleapis/python-genai/blob/main/CHANGELOG.md
  expects: [delivery/*@multiline]
  blind: true

- bug: Parsing a stream is slow
  package: "@google/genai"
  registry: npm
  buggy: 1.31.0
  fixed: 1.32.0
  note: The fix halves the time and does not cure it. Without the harness too, 1.32.0 and 3.12.0 take
    about 4 times as long for 8 MiB as for 4
  client: google-genai-js
  calls: gemini/stream/
  source: https://github.com/googleapis/js-genai/blob/main/CHANGELOG.md
  expects: [capacity/*/quadratic-time]
  blind: true

- bug: The cursor is dropped when a resumed stream is cut before its first event
  package: "@modelcontextprotocol/sdk"
  registry: npm
  beside: [zod@4.7.2]
  buggy: 1.29.0
  client: mcp-js
  calls: mcp/stream.text/
  source: https://github.com/modelcontextprotocol/typescript-sdk/issues/2499
  expects: [cursor-tracks/*/cursor-dropped]
  missed_at_first: true
  blind: true

- bug: An empty `id` does not clear the cursor
  package: langgraph-sdk
  buggy: 0.4.4
  fixed: 0.4.17
  client: langgraph-py
  calls: langgraph-runs/runs.join_stream/sync/
  source: https://github.com/langchain-ai/langgraph/issues/9009
  expects: [cursor-reset/*]
  blind: true

- bug: A helper's loop ends normally if the stream fails while the application is busy
  package: openai
  registry: npm
  buggy: 7.4.0
  fixed: 7.5.0
  client: openai-js
  calls: openai-chat/stream.text/
  source: https://github.com/openai/openai-node/issues/2046
  expects: [no-silent-end/*/partial-after-drop, no-silent-end/*/failure-swallowed]
  missed_at_first: true
  blind: true

- bug: The rest of the response is read after `[DONE]`, for as long as it stays open
  package: openai
  buggy: 2.6.1
  fixed: 2.7.0
  client: openai
  calls: openai-chat/stream/sync/
  source: https://github.com/openai/openai-python/blob/main/CHANGELOG.md
  expects: [no-silent-end/*/hang-after-last-event]
  blind: true

- bug: A line end at the end of a chunk is mishandled
  package: "@anthropic-ai/sdk"
  registry: npm
  buggy: 0.16.1
  fixed: 0.17.0
  client: anthropic-js
  calls: anthropic/stream/
  source: https://github.com/anthropics/anthropic-sdk-typescript/blob/main/CHANGELOG.md
  expects: [delivery/*/misread@split, delivery/*/misread]
  blind: true

- bug: An error in the stream is not raised
  package: google-genai
  buggy: 1.49.0
  fixed: 1.50.0
  client: google-genai
  calls: gemini/stream/sync/
  source: https://github.com/googleapis/python-genai/blob/main/CHANGELOG.md
  expects: [no-silent-end/*/failure-swallowed, delivery/*@failure-event]
  blind: true

- bug: An error in the stream is not raised as the server's error
  package: "@google/genai"
  registry: npm
  buggy: 0.9.0
  fixed: 0.10.0
  client: google-genai-js
  calls: gemini/stream/
  source: https://github.com/googleapis/js-genai/issues/461
  expects: []
  note: The error comes as bare JSON, which is not SSE, so no case sends it. The kind that was expected
    is found, but stands for another bug, as both releases lose an error in a `data` line
  missed_at_first: true
  blind: true

- bug: A helper's loop ends normally when the stream fails, and the error ends the process
  package: "@anthropic-ai/sdk"
  registry: npm
  buggy: 0.14.1
  fixed: 0.15.0
  client: anthropic-js
  calls: anthropic/stream.text/
  source: https://github.com/anthropics/anthropic-sdk-typescript/blob/main/CHANGELOG.md
  expects: [no-silent-end/*/hang-after-drop, no-silent-end/*/hang@*, no-silent-end/*/crash]
  missed_at_first: true
  blind: true

- bug: A helper's final message has the wrong count of output tokens
  package: "@anthropic-ai/sdk"
  registry: npm
  buggy: 0.19.0
  fixed: 0.19.1
  client: anthropic-js
  calls: anthropic/stream.text.usage/
  source: https://github.com/anthropics/anthropic-sdk-typescript/blob/main/CHANGELOG.md
  expects: [delivery/*/view-differs, final-state/*]
  missed_at_first: true
  blind: true

- bug: The response is not closed when the stream raises
  package: openai
  buggy: 2.8.1
  fixed: 2.9.0
  client: openai
  calls: openai-chat/stream/sync/
  source: https://github.com/openai/openai-python/blob/main/CHANGELOG.md
  expects: [no-silent-end/*/connection-left-open]
  note: It shows if the application keeps the error and uses no `with` block, and our driver uses one
  missed_at_first: true
  blind: true

- bug: A `thinking_delta` is sent in a block that was opened as text
  package: litellm[proxy]
  beside: [fastapi<0.137]
  buggy: 1.87.0
  fixed: 1.96.0
  server: litellm
  source: https://github.com/BerriAI/litellm/issues/29518
  expects: [grammar/*/wrong-delta]
