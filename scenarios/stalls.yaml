name: pause
about: A stream that goes quiet for a moment inside an event.
faults: ["stall:event=4,at=data,seconds=1"]
---
name: half-open
about: A connection that goes silent for good, noticed by the client's own timeout.
needs: [timeout]
arguments: {timeout: 1}
faults: ["stall:event=4,at={at}"]
vary:
  at: [end, data]
---
name: half-open-by-default
about: The same with the client's default timeout, which can be five minutes.
slow: true
faults: ["stall:event=4"]
