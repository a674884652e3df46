name: anthropic
summary: Anthropic's Messages API. It cannot resume.
request:
  method: POST
  path: /v1/messages
  headers: {anthropic-version: "2023-06-01"}
  body: {stream: true}
  when: {body.stream: true}
  also:
    # Vertex AI
    - path: /publishers/anthropic/models/*:streamRawPredict
    # Gateways that leave the version out, or have one of their own
    - path: /messages
      when: {body.stream: true, header.anthropic-version: "*"}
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
  - role: reasoning
    delta: data.delta.thinking
    delta_in: content_block_delta
tools:
  - name: data.content_block.name
    name_in: content_block_start
    id: data.content_block.id
    delta: data.delta.partial_json
    by: [data.index]
finish:
  reason: data.delta.stop_reason | data.message.stop_reason
  means:
    stop: [end_turn, stop_sequence]
    length: [max_tokens, model_context_window_exceeded]
    tools: [tool_use]
    filtered: [refusal]
usage:
  input: data.usage.input_tokens | data.message.usage.input_tokens
  output: data.usage.output_tokens | data.message.usage.output_tokens
spans:
  - open: content_block_start
    inside: content_block_delta
    close: content_block_stop
    by: [data.index]
    dense: true
    suits:
      - inside: {data.delta.type: [text_delta, citations_delta]}
        open: {data.content_block.type: text}
      - inside: {data.delta.type: [thinking_delta, signature_delta]}
        open: {data.content_block.type: thinking}
      - inside: {data.delta.type: input_json_delta}
        open: {data.content_block.name: "*"}
retry:
  statuses: [408, 409, 429, 5xx]
serve:
  input: {model: synthetic, max_tokens: 256, messages: [{role: user, content: Say hello.}]}
