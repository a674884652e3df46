about: A reconnect without Last-Event-ID leaves a warning.
needs: [id-cursor, reconnect]
arguments: {pace: 0.02}
faults:
  - missing-id:every=true
  - cut:event=3
