name: many-cuts-in-an-answer
about: Seven cuts, with progress between them.
needs: [reconnect]
calls: [stream, stream.*]
faults: ["cut:event=2,times=7"]
---
name: final-message
about: The message that a client adds up has the stream's tool calls and counts of tokens.
calls: [stream.text.usage, stream.text.tool_calls]
faults: ["coalesce:count=5"]
---
name: odd-deltas
about: Deltas that are blank, equal, or spelled like a word of the protocol are text like any other.
calls: [stream, stream.*]
stream: odd-deltas
arguments: {conditions: [odd-deltas]}
---
name: text-at-finish
about: The chunk that has the finish reason can have text too.
calls: [stream, stream.text]
stream: text-at-finish
arguments: {conditions: [text-at-finish]}
---
name: tool-deltas
about: Tool calls are told apart by their index, however their deltas are laid out in chunks.
calls: [stream, stream.text.tool_calls]
stream: "tools-{layout}"
arguments: {conditions: ["tools-{layout}"]}
vary:
  # OpenAI leaves a field out where many compatible servers say null. Its SDKs' types allow both.
  layout: [interleaved, in-one-chunk, with-nulls]
---
name: running-usage
about: Tokens are counted more than once in a stream, and each count is the total so far.
calls: [stream.text.usage]
stream: running-usage
arguments: {conditions: [running-usage]}
---
name: failed-answer
about: A failure in the stream is not passed off as an answer.
calls: [stream, stream.*]
stream: failure
---
name: retry-field
about: A block that only sets the reconnection time is no event.
calls: [stream, stream.*]
faults: ["retry:ms=200"]
---
name: side-stream-empty
about: The session's own stream gets a 200 and ends at once, every time, while a call goes on.
profiles: [mcp]
calls: [stream.text]
arguments: {headers: {x-listen: empty}, pace: 0.4}
