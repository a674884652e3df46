name: many-cuts-in-an-answer
about: More cuts than any budget allows, with progress between them.
needs: [reconnect]
calls: [stream, stream.*]
faults: ["cut:event=2,times=7"]
---
name: final-message
about: The message that a client adds up has the stream's tool calls and counts of tokens.
calls: [stream.text.usage, stream.text.tool_calls]
faults: ["coalesce:count=5"]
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
