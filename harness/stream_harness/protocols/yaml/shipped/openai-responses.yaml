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
  dense: true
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
  - role: reasoning
    delta: data.delta
    delta_in: response.reasoning_summary_text.delta
    whole: data.text
    whole_in: response.reasoning_summary_text.done
    by: [data.output_index, data.summary_index]
  - role: reasoning
    delta: data.delta
    delta_in: response.reasoning_text.delta
    whole: data.text
    whole_in: response.reasoning_text.done
    by: [data.output_index, data.content_index]
  - delta: data.delta
    delta_in: response.refusal.delta
    whole: data.refusal
    whole_in: response.refusal.done
    by: [data.output_index, data.content_index]
  # What other tools than functions are given
  - delta: data.delta
    delta_in:
      - response.mcp_call_arguments.delta
      - response.code_interpreter_call_code.delta
      - response.custom_tool_call_input.delta
      - response.apply_patch_call_operation_diff.delta
      - response.shell_call_command.delta
    whole: data.arguments | data.code | data.input | data.diff | data.command
    whole_in:
      - response.mcp_call_arguments.done
      - response.code_interpreter_call_code.done
      - response.custom_tool_call_input.done
      - response.apply_patch_call_operation_diff.done
      - response.shell_call_command.done
    by: [data.output_index, data.command_index]
tools:
  - name: data.item.name
    name_in: {kind: response.output_item.*, data.item.type: function_call}
    id: data.item.call_id
    delta: data.delta
    delta_in: response.function_call_arguments.delta
    whole: data.arguments | data.item.arguments
    whole_in: [response.function_call_arguments.done, response.output_item.done]
    by: [data.output_index]
finish:
  reason: data.response.incomplete_details.reason | data.response.status
  means:
    stop: [completed]
    length: [max_output_tokens, max_tokens, incomplete]
    filtered: [content_filter]
usage:
  input: data.response.usage.input_tokens
  output: data.response.usage.output_tokens
spans:
  - open: response.output_item.added
    inside: [response.output_text.delta, response.function_call_arguments.delta]
    close: response.output_item.done
    by: [data.output_index]
    suits:
      - {inside: response.output_text.delta, open: {data.item.type: message}}
      - {inside: response.function_call_arguments.delta, open: {data.item.type: function_call}}
retry:
  statuses: [408, 409, 429, 5xx]
levels:
  # The API never closes a stream for its client to poll.
  grammar/left-to-resume: error
  # Nothing tells a client to expect an event twice.
  dedup: "off"
serve:
  base: /v1
  input: {model: synthetic, input: Say hello.}
