about: Under 429 and 5xx, waits grow and retries stop.
needs: [reconnect]
faults:
  - cut:event=3
  - status:code={code},reconnect=true,times=forever
vary:
  code: [429, 503]
