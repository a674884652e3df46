name: anthropic
summary: Anthropic's Messages API. It cannot resume.
request:
  method: POST
  path: /v1/messages
  headers: {anthropic-version: "2023-06-01"}
  body: {stream: true}
  when: {body.stream: true}
events:
  kind: data.type
  recognise: {kind: message_start, data.message: "*"}
  first: message_start
  last_content: {data.delta.stop_reason: "*"}
  terminal: message_stop
  failure: error
  # Gateways often add the last line of Chat Completions.
  ignore: [ping, {data: "[DONE]"}]
text:
  - delta: data.delta.text
    delta_in: content_block_delta
spans:
  - open: content_block_start
    inside: content_block_delta
    close: content_block_stop
    by: [data.index]
retry:
  statuses: [408, 409, 429, 5xx]
serve:
  input: {model: synthetic, max_tokens: 256, messages: [{role: user, content: Say hello.}]}
