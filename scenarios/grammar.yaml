name: bare-block
about: Each kind of block that has no data is no event, and leaves the next event as it is.
faults: ["bare-block:event=1,style={style}"]
vary:
  style: [retry, id, name]
---
name: name-is-reset
about: An event's name ends with its block, even if that has no data, and the next event has none.
calls: [sse]
stream:
  - {event: named, text: '"first"'}
  - {event: message, text: '"second"'}
  - {event: message, text: '"third"'}
faults: ["bare-block:event=2,style=name"]
---
name: stray-lines
about: An extra blank line, and a line that is no field, make no event.
needs: [sse]
faults: ["blank-line:event=1", "bare-block:event=1,style=unknown"]
---
name: mixed-line-ends
about: Line ends that differ within an event. The event is shown though nothing follows it.
faults: ["line-ends:style={style}", "stall:event=2,seconds=2"]
vary:
  style: [mixed, mixed-cr]
---
name: split-token
about: A pause inside the name of a field, after its colon, inside a character, and between two fields.
faults: ["stall:at={at},seconds=0.3"]
vary:
  at: [field-name, colon, utf8, after-event, after-id]
---
name: split-bom
about: A byte order mark that is split across chunks.
faults: ["bom", "fragment:size=2"]
---
name: bom-before-each-field
about: A byte order mark spoils whichever field comes first, for a client that does not drop it.
faults: ["bom", "field-order:order={order}"]
vary:
  order: [data-id-event, id-event-data]
---
name: no-last-newline
about: The last line of JSON Lines needs no newline.
faults: ["no-last-newline"]
---
name: separators-in-an-answer
about: U+2028, U+0085 and U+2029 end no line.
calls: [stream, stream.*]
stream: line-separators
---
name: separators-in-json
about: JSON may hold U+2028 and U+0085 as they are.
calls: [runs.stream, runs.join_stream, threads.stream.subscribe]
arguments: {conditions: [line-separator]}
stream:
  - {event: values, data: {text: first}}
  - {event: values, data: {text: "a\u2028b\u0085c\u2029d"}}
---
name: error-event
about: The protocol's own error event in mid-stream is not passed off as the end of an answer.
calls: [stream, stream.*, runs.stream, runs.join_stream]
faults: ["error-event:event=2"]
