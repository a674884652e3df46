about: The run succeeds but its last event is lost, so what is shown and the stored state disagree.
calls: [runs.stream, runs.join_stream]
faults: ["drop:event=last,times=forever"]
