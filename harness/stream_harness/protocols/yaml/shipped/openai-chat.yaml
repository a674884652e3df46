name: openai-chat
summary: OpenAI's Chat Completions, and the many servers that copy it. It cannot resume.
request:
  method: POST
  path: /chat/completions
  body: {stream: true}
  when: {body.stream: true}
events:
  recognise:
    - {data.object: chat.completion.chunk}
    # Azure opens with a chunk that has no choices.
    - {data.choices: "*", data.prompt_filter_results: "*"}
    - {data.choices: "*", data.prompt_annotations: "*"}
    - {data.choices.*.delta: "*", data.model: "*"}
  last_content: {data.choices.*.finish_reason: "?*"}
  terminal: {data: "[DONE]"}
  failure: [{data.error: "*"}, {data.object: error}, {data.choices.*.finish_reason: error}]
  hidden: {data: "[DONE]"}
text:
  - delta: data.choices.*.delta.content
    delta_in: &first_choice {data.choices.*.index: [0, null]}
  - role: reasoning
    delta: data.choices.*.delta.reasoning_content | data.choices.*.delta.reasoning
    delta_in: *first_choice
tools:
  - name: data.choices.*.delta.tool_calls.*.function.name
    id: data.choices.*.delta.tool_calls.*.id
    delta: data.choices.*.delta.tool_calls.*.function.arguments
    by: [data.choices.*.index, data.choices.*.delta.tool_calls.*.index]
  - name: data.choices.*.delta.function_call.name
    delta: data.choices.*.delta.function_call.arguments
    by: [data.choices.*.index]
finish:
  reason: data.choices.*.finish_reason
  by: [data.choices.*.index]
  means:
    length: [length, model_length]
    tools: [tool_calls, function_call]
    filtered: [content_filter]
usage:
  input: data.usage.prompt_tokens | data.x_groq.usage.prompt_tokens
  output: data.usage.completion_tokens | data.x_groq.usage.completion_tokens
  only_with: {stream_options: {include_usage: true}}
retry:
  statuses: [408, 409, 429, 5xx]
serve:
  base: /v1
  input: {model: synthetic, messages: [{role: user, content: Say hello.}]}
