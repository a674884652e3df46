name: slow-reader
about: An application that is slower than its stream, when the connection drops.
arguments: {pause: 0.05}
faults: ["cut:event=8,how={how}"]
vary:
  how: [fin, rst]
---
name: long-replay
about: A cut early in a long run that has already finished.
stream: long
arguments: {pace: 0}
faults: ["cut:event=5"]
---
name: whole-runs
about: Nested graphs, tools, custom events and a failure, each across a cut.
stream: "{stream}"
faults: ["cut:event=5,at=data"]
vary:
  stream: [nested, tools, custom, failure]
---
name: late-subscription
about: The application subscribes after the run is over.
calls: [threads.stream.subscribe, threads.stream.messages-drained, threads.stream.values]
arguments: {delay: 0.5}
---
name: join
about: A new client joins a run in progress, or reopens the thread afterwards.
calls: [threads.stream.events, threads.stream.subscribe]
arguments: {join: "{when}", pace: 0.05}
faults: ["cut:event=4"]
vary:
  when: [running, finished]
---
name: cut-during-replay
about: A late subscription is cut while the run's history is still being replayed to it.
calls: [threads.stream.subscribe, threads.stream.output]
arguments: {delay: 0.5}
faults: ["cut:event=1"]
