name: ollama
summary: Ollama's own chat and generate API, in JSON Lines. It cannot resume.
framing: ndjson
request:
  method: POST
  path: /api/chat
  body: {stream: true}
  # It streams unless told not to.
  when: {body.model: "*", body.stream: [true, null]}
  ambiguous: true
  also:
    - {path: /api/generate, when: {body.model: "*", body.stream: [true, null]}}
events:
  recognise: {data.model: "*", data.done: "*"}
  terminal: {data.done: true}
  failure: {data.error: "*"}
text:
  - delta: data.message.content | data.response
  - {role: reasoning, delta: data.message.thinking | data.thinking}
tools:
  - name: data.message.tool_calls.*.function.name
    id: data.message.tool_calls.*.id
    whole: data.message.tool_calls.*.function.arguments
finish:
  reason: data.done_reason
  optional: true
usage:
  input: data.prompt_eval_count
  output: data.eval_count
serve:
  input: {model: synthetic, messages: [{role: user, content: Say hello.}]}
