name: framing
about: Legal ways to put the same events on the wire.
faults: ["{fault}"]
vary:
  fault:
    - line-ends:style=lf
    - line-ends:style=cr
    - line-ends:style=crlf
    - line-ends:style=mixed
    - line-ends:style=mixed-cr
    - fragment:size=1
    - fragment:size=7
    - coalesce:count=5
    - field-order:order=id-data-event
    - multiline
    - bom
    - terse
    - unknown-field
    - latency:seconds=0.05
    - throttle:rate=20000
---
name: split-line-ends
about: Each line end, split across chunks.
faults: ["line-ends:style={style}", "fragment:size=3"]
vary:
  style: [cr, lf, crlf]
---
name: non-ascii
about: Text outside ASCII, whole and with a split inside every character.
arguments: {non_ascii: true}
faults: ["{fault}"]
vary:
  fault: [latency:seconds=0, fragment:size=1]
---
name: held-after-cr
about: An event that ends in CR is complete, even if nothing follows it.
faults: ["line-ends:style=cr", "stall:event=4,seconds=2"]
---
name: heartbeat
about: A heartbeat makes no item, and does not disturb the event around it.
faults: ["heartbeat:event={event},at={at}"]
vary:
  event: [1, 4]
  at: [start, inside]
---
name: heartbeat-then-cut
about: A heartbeat leaves the cursor where it was.
faults: ["heartbeat:event=3,at=end", "cut:event=4,at=start"]
---
name: idle-heartbeats
about: Heartbeats on a stream that has gone quiet.
arguments: {pace: 0.1}
faults: ["heartbeat:idle=0.04"]
---
name: split-read
about: A pause at an awkward byte, so that the client cannot read both sides of it at once.
faults: ["stall:event=4,{where},seconds=0.3"]
vary:
  # One of the byte offsets falls between the CR and the LF that end the event's name.
  where: [at=utf8, at=crlf, at=after-data, byte=14, byte=15, byte=16]
---
name: plain-text
about: Data that is not JSON, with spaces, empty lines and events that have no name.
calls: [sse]
stream:
  - {event: named, text: '"first"'}
  - {event: message, text: "  two spaces lead, and two trail  "}
  - {event: named, text: ""}
  - {event: message, text: "one\n\n three: with a colon\n"}
  - {event: message, text: "a\u2028b\u0085c\u000bd\te"}
faults: ["{fault}"]
vary:
  fault: [latency:seconds=0, terse]
---
name: text-spaces
about: Spaces that lead and trail are part of the data.
calls: [sse]
stream:
  - {event: named, text: '"first"'}
  - {event: named, text: "  two lead, and two trail  "}
---
name: text-empty
about: An event whose data is empty is still an event.
calls: [sse]
stream:
  - {event: named, text: '"first"'}
  - {event: named, text: ""}
---
name: text-lines
about: The lines of an event's data are joined by LF, empty ones included.
calls: [sse]
stream:
  - {event: named, text: '"first"'}
  - {event: named, text: "one\n\nthree"}
---
name: text-colon
about: Only the first colon of a line ends the field's name.
calls: [sse]
stream:
  - {event: named, text: '"first"'}
  - {event: named, text: "data: one: two"}
---
name: text-separators
about: U+2028, U+0085 and their like end no line.
calls: [sse]
stream:
  - {event: named, text: '"first"'}
  - {event: named, text: "a\u2028b\u0085c\u000bd"}
---
name: json-over-lines
about: Two data lines that are JSON only if they are run together, with no LF between them.
calls: [sse, runs.stream]
stream:
  - {event: custom, text: '"first"'}
  - {event: custom, text: "[1\n2]"}
---
name: held-open
about: The server keeps the connection after the last event, so the client has to close it.
calls: [sse, stream, stream.*]
faults: ["stall:event=last"]
