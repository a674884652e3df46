name: openai-responses
summary: OpenAI's Responses API. Only a background response resumes, by sequence_number.
request:
  method: POST
  path: /responses
  body: {stream: true}
  when: {body.stream: true}
resume:
  only_with: {background: true}
  path: /responses/{stream}?stream=true
  when: {query.stream: ["true", "True"]}
  stream: data.response.id
  cursor: data.sequence_number
  carrier: {query: starting_after}
events:
  kind: data.type
  order: data.sequence_number
  # Random padding that hides the length of a delta.
  varies: [obfuscation]
  recognise: {data.type: response.*, data.sequence_number: "*"}
  first: response.created
  terminal: [response.completed, response.incomplete]
  failure: [response.failed, error, {data.error: "*"}]
  # Compatible servers often add the last line of Chat Completions.
  ignore: {data: "[DONE]"}
text:
  - delta: data.delta
    delta_in: response.output_text.delta
    whole: data.text
    whole_in: response.output_text.done
    by: [data.output_index, data.content_index]
  - delta: data.delta
    delta_in: response.function_call_arguments.delta
    whole: data.arguments
    whole_in: response.function_call_arguments.done
    by: [data.output_index]
  - delta: data.delta
    delta_in: response.reasoning_summary_text.delta
    whole: data.text
    whole_in: response.reasoning_summary_text.done
    by: [data.output_index, data.summary_index]
spans:
  - open: response.output_item.added
    inside: [response.output_text.delta, response.function_call_arguments.delta]
    close: response.output_item.done
    by: [data.output_index]
retry:
  statuses: [408, 409, 429, 5xx]
levels:
  # Nothing tells a client to expect an event twice.
  dedup: "off"
serve:
  input: {model: synthetic, input: Say hello.}
