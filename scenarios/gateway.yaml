name: whole-answers
about: Tool calls, reasoning, usage and each finish reason come out of a gateway as they went in.
needs: [gateway]
stream: "{stream}"
faults: ["{fault}"]
vary:
  stream: [tools, parallel-tools, reasoning, length]
  fault: [latency:seconds=0, fragment:size=7, coalesce:count=5]
---
name: side-by-side
about: Eight streams at once, each with a text of its own.
needs: [gateway]
arguments: {readers: 8, pace: 0.02}
faults: ["{fault}"]
vary:
  fault: [latency:seconds=0, fragment:size=97]
---
name: steady-stream
about: Each event is passed on as it comes. The delay that the gateway adds is measured here.
needs: [gateway]
arguments: {measures: delay, pace: 0.2}
---
name: steady-stream-with-gzip
about: The same for a reader that accepts compression, as SDKs and browsers do.
needs: [gateway]
arguments: {measures: holding, pace: 0.2, headers: {accept-encoding: gzip}}
---
name: pause-between-events
about: An event is passed on though nothing follows it for a while.
needs: [gateway]
faults: ["stall:event=5,seconds=3"]
---
name: pause-after-mixed-line-ends
about: The same where the line ends differ within an event that has text.
needs: [gateway]
faults: ["line-ends:style={style}", "stall:event=5,seconds=3"]
vary:
  style: [mixed, mixed-cr]
---
name: provider-breaks
about: Every attempt breaks, so no retry can hide the failure.
needs: [gateway]
faults: ["cut:{where},how={how},times=forever"]
vary:
  where: [at=headers, at=body, event=1, event=5, "event=5,at=data"]
  how: [fin, rst, eof]
---
name: provider-breaks-in-a-tool-call
about: Half of a tool call's arguments are not passed off as the call.
needs: [gateway]
stream: parallel-tools
faults: ["cut:event=4,how={how},times=forever"]
vary:
  how: [fin, eof]
---
name: provider-fails
about: Every attempt brings the protocol's own error event, first or in mid-stream.
needs: [gateway]
faults: ["error-event:event={event},times=forever"]
vary:
  event: [1, 5]
---
name: provider-refuses
about: Every attempt is turned down.
needs: [gateway]
faults: ["status:{answer},times=forever"]
vary:
  answer: [code=400, code=429, code=500, html=true]
---
name: provider-stays-down
about: The waits between attempts grow, and the attempts come to an end.
needs: [gateway]
arguments: {measures: waits}
faults: ["status:code=503,times=forever"]
---
name: provider-recovers
about: A retry that succeeds gives the answer once.
needs: [gateway]
faults: ["{fault}"]
vary:
  fault: [status:code=429, "status:code=500,times=2", cut:event=5, error-event:event=5]
---
name: provider-stalls
about: The gateway's own timeout ends a silent stream as a failure.
needs: [gateway]
faults: ["stall:{where}"]
vary:
  where: [at=headers, event=5, "event=5,at=data"]
---
name: reader-leaves
about: The reader leaves in the middle of a long answer.
needs: [gateway]
arguments: {leave: 1.5, pace: 1.2}
---
name: reader-leaves-in-silence
about: The reader leaves before the answer begins, or while the provider is silent.
needs: [gateway]
arguments: {leave: 0.5}
faults: ["stall:{where},times=forever"]
vary:
  where: [at=headers, event=5]
