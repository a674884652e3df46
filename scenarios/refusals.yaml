name: refused-then-served
about: A reconnect meets a deploy, which passes.
needs: [reconnect]
faults: ["cut:event=3", "status:code={code},reconnect=true,times=2"]
vary:
  code: [429, 500, 502, 503]
---
name: retry-after
about: The server says how long to stay away.
needs: [reconnect]
faults: ["cut:event=3", "status:code=429,retry_after=7,reconnect=true"]
---
name: retry-after-forms
about: Retry-After comes with a 503 too, and may be a date.
needs: [reconnect]
faults:
  - cut:event=3
  - {fault: status, code: 503, retry_after: "{after}", reconnect: true}
vary:
  after: [7, "Thu, 01 Jan 2026 00:00:00 GMT"]
---
name: retry-after-at-first
about: The same for a client that retries its first request.
faults: ["status:code=429,retry_after=7"]
---
name: refused-for-good
about: A reconnect gets an answer that no retry will change, and the application must be told.
needs: [reconnect]
faults: ["cut:event=3", "status:{answer},reconnect=true,times=forever"]
vary:
  answer: [code=401, code=404, html=true]
---
name: told-to-stop
about: A reconnect gets a 204, by which the standard lets a server end a feed.
needs: [reconnect]
profiles: [sse]
faults: ["cut:event=3", "status:code=204,reconnect=true"]
---
name: refused-at-first
about: The first request is turned down.
faults: ["status:code={code}"]
vary:
  code: [401, 503]
---
name: accepted-then-dropped
about: Every reconnect gets a 200 and then a drop.
needs: [reconnect]
faults: ["cut:event=3", "cut:at=body,reconnect=true,times=forever"]
---
name: accepted-then-empty
about: Every reconnect gets a 200 and a body that ends at once.
needs: [reconnect]
faults: ["cut:event=3", "cut:at=body,how=eof,reconnect=true,times=forever"]
---
name: same-event-for-ever
about: Every connection brings the same event and then drops, which is no progress.
needs: [reconnect]
faults: ["rewind:times=forever", "cut:event=1,times=forever"]
