name: odd-id
about: An id is opaque text, and goes back as it came.
needs: [id-cursor]
faults: ["odd-id:event=3,style={style}", "cut:event=3"]
vary:
  style: [spaces, colon, long, nul, unicode]
---
name: extra-id
about: Of two ids in one event the last counts, unless it holds a NUL.
needs: [id-cursor]
faults: ["extra-id:event=3,style={style}", "cut:event=3"]
vary:
  style: [overridden, nul]
---
name: missing-id
about: An event without an id keeps the cursor of the one before it.
needs: [id-cursor]
faults: ["missing-id:event=3", "cut:event=3"]
---
name: own-cursor
about: A caller's own Last-Event-ID gives way to the ids that follow.
needs: [last-event-id]
calls: [sse, runs.join_stream, threads.join_stream]
arguments: {after: 2}
faults: ["cut:event=2"]
---
name: own-cursor-reset
about: An empty id clears a caller's own Last-Event-ID too.
needs: [last-event-id, reconnect]
calls: [sse, runs.join_stream]
arguments: {after: 2}
faults: ["empty-id:event=2", "cut:event=2"]
---
name: filter-kept
about: A reconnect asks for the same modes as the first request.
calls: [runs.join_stream]
arguments: {stream_mode: [messages-tuple]}
faults: ["cut:event=3"]
---
name: headers-kept
about: A reconnect has the caller's own headers, as it must have its credentials.
needs: [reconnect]
arguments: {headers: {x-caller: stream-harness}}
faults: ["cut:event=3"]
---
name: replayed
about: A server that sends its history again, by itself or because it ignores the cursor.
faults: ["cut:event=4", "{fault}"]
vary:
  fault: ["replay:event=3", "rewind:reconnect=true"]
---
name: renumbered
about: A server that restarts and counts from 1 again.
needs: [order-cursor]
faults: ["renumber:event=5,start=1", "cut:event=6"]
---
name: renumbered-uncut
about: The numbers start again on a live connection, but the events are new.
needs: [order-cursor]
faults: ["renumber:event=5,start=1"]
---
name: replayed-late
about: A full replay after hundreds of events, more than a small window of ids would hold.
needs: [order-cursor, reconnect]
stream: long
arguments: {pace: 0}
faults: ["cut:event=280", "rewind:reconnect=true"]
