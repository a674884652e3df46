name: ai-sdk
summary: The UI message stream of Vercel's AI SDK. A resume replays a live run from its start.
request:
  method: POST
  path: /api/chat
  body: {id: "{unique}", trigger: submit-message}
  when: {body.id: "*", body.stream: null}
  ambiguous: true
  also:
    - {path: /, when: {body.id: "*", body.trigger: [submit-message, regenerate-message]}}
resume:
  path: /api/chat/{stream}/stream
  stream: body.id
  # With no run under way, the answer is 204.
  only_live: true
  optional: true
events:
  kind: data.type
  recognise:
    - {data.type: start, data.messageId: "*"}
    - {data.type: start, data.messageMetadata: "*"}
    - {data: {type: start}}
    - {data.type: data-*, data.data: "*"}
    - {data.type: tool-*, data.toolCallId: "*"}
    - {data.type: source-*, data.sourceId: "*"}
    - {data.type: error, data.errorText: "*"}
    - message-metadata
    - {data.type: [text-start, reasoning-start], data.id: "*"}
    - start-step
  last_content: finish
  terminal: {data: "[DONE]"}
  failure: [error, abort]
  hidden: {data: "[DONE]"}
text:
  - {delta: data.delta, delta_in: text-delta}
  - {role: reasoning, delta: data.delta, delta_in: reasoning-delta}
tools:
  - name: data.toolName
    name_in: [tool-input-start, tool-input-available, tool-input-error]
    id: data.toolCallId
    delta: data.inputTextDelta
    whole: data.input
    whole_in: [tool-input-available, tool-input-error]
    by: [data.toolCallId]
finish:
  reason: data.finishReason
  optional: true
  means: {tools: [tool-calls], filtered: [content-filter]}
spans:
  - {open: text-start, inside: text-delta, close: text-end, by: [data.id]}
  - {open: reasoning-start, inside: reasoning-delta, close: reasoning-end, by: [data.id]}
levels:
  # The SDK writes [DONE] whenever its source ends, so an open part is the sign of half an answer.
  grammar/never-closed: error
serve:
  input: {messages: [{id: m1, role: user, parts: [{type: text, text: Say hello.}]}]}
