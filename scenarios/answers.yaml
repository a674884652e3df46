name: many-cuts-in-an-answer
about: More cuts than any budget allows, with progress between them.
needs: [reconnect]
calls: [stream, stream.*]
faults: ["cut:event=2,times=7"]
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
