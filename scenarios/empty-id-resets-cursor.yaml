about: After an empty id, the old cursor is not reused.
needs: [id-cursor, reconnect]
arguments: {pace: 0.02}
faults:
  - empty-id:event=3,alone={alone}
  - missing-id:event=4,count=2
  - cut:event=5,how={how}
vary:
  alone: ["false", "true"]
  how: [fin, rst]
