name: a2a
summary: A2A 1.0 over JSON-RPC. A live task is rejoined with SubscribeToTask, from a snapshot.
request:
  method: POST
  headers: {a2a-version: "1.0"}
  body:
    jsonrpc: "2.0"
    id: 1
    method: SendStreamingMessage
    params: {message: {messageId: "{unique}", role: ROLE_USER}}
  when: {body.method: SendStreamingMessage}
resume:
  body: {jsonrpc: "2.0", id: 1, method: SubscribeToTask, params: {id: "{stream}"}}
  stream: data.result.task.id | data.result.statusUpdate.taskId | data.result.artifactUpdate.taskId
  snapshot: {data.result.task: "*"}
  # To subscribe to a task that has ended is an error.
  only_live: true
events:
  # Each event repeats the id of the request that it answers.
  varies: [id]
  recognise:
    - {data.jsonrpc: "2.0", data.result.task.status.state: TASK_STATE_*}
    - {data.jsonrpc: "2.0", data.result.statusUpdate.status.state: TASK_STATE_*}
  terminal:
    - {data.result.message: "*"}
    - data.result.statusUpdate.status.state | data.result.task.status.state:
        [TASK_STATE_COMPLETED, TASK_STATE_CANCELED]
    # A task that waits for its user. A follow-up's stream opens with the task in that state.
    - data.result.statusUpdate.status.state: [TASK_STATE_INPUT_REQUIRED, TASK_STATE_AUTH_REQUIRED]
  last_content:
    data.result.task.status.state: [TASK_STATE_INPUT_REQUIRED, TASK_STATE_AUTH_REQUIRED]
  failure:
    - {data.error: "*"}
    - data.result.statusUpdate.status.state | data.result.task.status.state:
        [TASK_STATE_FAILED, TASK_STATE_REJECTED]
text:
  - delta: data.result.artifactUpdate.artifact.parts.*.text | data.result.message.parts.*.text
    restart_in: {data.result.artifactUpdate.append: [false, null]}
    snapshot: data.result.task.artifacts.*.parts.*.text
    by: [data.result.artifactUpdate.artifact.artifactId | data.result.task.artifacts.*.artifactId]
serve:
  base: /a2a
  input: {params: {message: {parts: [{text: Say hello.}]}}}
  echo: {data.id: body.id}
