name: a2a-0.3
summary: A2A 0.3 over JSON-RPC, without resuming.
request:
  method: POST
  body:
    jsonrpc: "2.0"
    id: 1
    method: message/stream
    params: {message: {kind: message, messageId: "{unique}", role: user}}
  when: {body.method: message/stream}
# This revision leaves open what tasks/resubscribe sends of the past, so no resume is judged.
events:
  kind: data.result.kind
  recognise: {data.jsonrpc: "2.0", kind: [task, status-update, artifact-update]}
  terminal:
    - {data.result.kind: message}
    - {data.result.final: true}
    - {data.result.status.state: [completed, canceled]}
  failure:
    - {data.error: "*"}
    - {data.result.status.state: [failed, rejected]}
text:
  - delta: data.result.artifact.parts.*.text | data.result.parts.*.text
    restart_in: {data.result.append: [false, null]}
    by: [data.result.artifact.artifactId]
serve:
  base: /a2a
  input: {params: {message: {parts: [{kind: text, text: Say hello.}]}}}
  echo: {data.id: body.id}
