name: result-cut
about: A call that waits for a run loses its connection, and rejoins at the Location.
calls: [results]
arguments: {pace: 0.05}
faults: ["cut:{where},how={how}"]
vary:
  where: [at=headers, at=body, byte=1, byte=2]
  how: [fin, rst, eof]
---
name: result-refused-then-served
about: The rejoin meets a deploy, which passes.
calls: [results]
faults: ["cut:byte=1", "status:code={code},reconnect=true,times=2"]
vary:
  code: [429, 503]
---
name: result-refused-for-ever
about: The rejoin is refused for ever, so waits must grow and then stop.
calls: [results]
faults: ["cut:byte=1", "status:code=503,reconnect=true,times=forever"]
