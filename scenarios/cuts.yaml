name: cut-in-field
about: A cut in or after each field, with the id first and with the id last.
calls: [sse, runs.stream, runs.join_stream, threads.stream.subscribe]
faults:
  - field-order:order={order}
  - cut:event=4,at={at},how={how}
vary:
  order: [event-data-id, id-event-data, data-id-event]
  at: [event, after-event, data, after-data, id, after-id]
  how: [fin, eof]
---
name: cut-in-framing
about: A cut inside the transport's own framing.
faults: ["cut:event=4,at={at},how={how}"]
vary:
  at: [chunk-header, frame-header, frame]
  how: [fin, rst]
---
name: cut-at-the-edges
about: A cut before any event, after the first, and around the last.
faults: ["cut:{where},how={how}"]
vary:
  where: [at=headers, at=body, event=1, "event=last,at=start", event=last]
  how: [fin, eof]
---
name: close-code
about: A WebSocket that is closed before the run is over.
faults: ["cut:event=4,how=close,code={code}"]
vary:
  code: [1001, 1011, 1012]
---
name: cut-while-running
about: A cut while the run is still going, so the resume meets live events.
arguments: {pace: 0.25}
faults: ["cut:event=3,how={how}"]
vary:
  how: [fin, eof]
---
name: many-cuts
about: Eight cuts, with progress between them. `limit[cuts]` tries more.
needs: [reconnect, id-cursor]
stream: tools
faults:
  - retry:ms=200
  - cut:event=2,times=8
---
name: many-cuts-by-seq
about: The same, for a client that may replay from the start at every reconnect.
needs: [reconnect, order-cursor]
stream: long
arguments: {pace: 0}
faults:
  - cut:event=2,connection=1
  - cut:event=4,connection=2
  - cut:event=6,connection=3
  - cut:event=8,connection=4
  - cut:event=10,connection=5
  - cut:event=12,connection=6
  - cut:event=14,connection=7
---
name: cut-after-id
about: The id of an unfinished event is no cursor. The run is still going, so the client comes back.
needs: [id-cursor]
arguments: {pace: 0.7}
faults: ["field-order:order=id-event-data", "cut:event=3,at=after-id,how=eof"]
