name: openai-chat
summary: OpenAI's Chat Completions, and the many servers that copy it. It cannot resume.
request:
  method: POST
  path: /chat/completions
  body: {stream: true}
  when: {body.stream: true}
events:
  recognise: {data.object: chat.completion.chunk}
  last_content: {data.choices.*.finish_reason: "*"}
  terminal: {data: "[DONE]"}
  failure: {data.error: "*"}
  hidden: {data: "[DONE]"}
text:
  - delta: data.choices.0.delta.content
retry:
  statuses: [408, 409, 429, 5xx]
serve:
  input: {model: synthetic, messages: [{role: user, content: Say hello.}]}
