name: view-under-fault
about: Each projection still adds up to the run.
calls:
  - threads.stream.messages*
  - threads.stream.values
  - threads.stream.tool_calls
  - threads.stream.sub[ga]*
  - threads.stream.extensions*
faults: ["{fault}"]
vary:
  fault:
    - cut:event=3
    - cut:event=3,at=data,how=rst
    - cut:event=3,how=eof
    - duplicate:every=true
    - replay:event=3
    - fragment:size=5
---
name: instant-run
about: No fault, but the run comes at once and so races a view that subscribes to what it finds.
calls: ["threads.stream.sub[ga]*"]
arguments: {pace: 0}
vary:
  attempt: [1, 2, 3, 4]
---
name: outcome-under-fault
about: The connection that tells a client how the run ended is the one that breaks.
calls: [threads.stream.output, threads.stream.interrupts]
arguments: {pace: 0.02}
faults: ["cut:event=1,how={how}"]
vary:
  how: [fin, rst, eof]
---
name: outcome-refused
about: The reconnect is refused for good, so the run's final state cannot be known.
needs: [reconnect]
calls: [threads.stream.output, threads.stream.values]
arguments: {pace: 0.02}
faults: ["cut:event=1", "status:code=401,reconnect=true,times=forever"]
---
name: message-kinds
about: Reasoning, tool calls and usage in messages, across a cut.
calls: [threads.stream.messages*]
stream: "{stream}"
faults: ["cut:event=6,at=data"]
vary:
  stream: [reasoning, tools]
---
name: views-together
about: Several projections read at once.
calls: [threads.stream.messages-drained+values+tool_calls, threads.stream.subscribe+output]
stream: tools
faults: ["cut:event=5"]
---
name: views-race
about: The same with no fault, several times, since views that share a stream can race.
calls: [threads.stream.messages-drained+values+tool_calls]
stream: tools
arguments: {pace: "{pace}"}
vary:
  pace: [0, 0.001, 0.002, 0.003, 0.004, 0.006, 0.008, 0.01]
---
name: answer-interrupt
about: An interrupt is answered after a cut, and the run goes on.
calls: [threads.stream.interrupts]
arguments: {respond: true, pace: 0.02}
faults: ["cut:event=1"]
