name: ag-ui
summary: AG-UI, the Agent-User Interaction protocol, over SSE. It cannot resume.
request:
  method: POST
  body:
    threadId: thread-{unique}
    runId: run-{unique}
    state: {}
    tools: []
    context: []
    forwardedProps: {}
  when: {body.threadId: "*", body.runId: "*", body.messages: "*"}
events:
  kind: data.type
  recognise: RUN_STARTED
  first: RUN_STARTED
  terminal: RUN_FINISHED
  failure: RUN_ERROR
text:
  - {delta: data.delta, delta_in: [TEXT_MESSAGE_CONTENT, TEXT_MESSAGE_CHUNK]}
  - role: reasoning
    delta: data.delta
    delta_in: [REASONING_MESSAGE_CONTENT, REASONING_MESSAGE_CHUNK, THINKING_TEXT_MESSAGE_CONTENT]
tools:
  - name: data.toolCallName
    name_in: TOOL_CALL_START
    id: data.toolCallId
    delta: data.delta
    delta_in: TOOL_CALL_ARGS
    by: [data.toolCallId]
spans:
  - open: TEXT_MESSAGE_START
    inside: TEXT_MESSAGE_CONTENT
    close: TEXT_MESSAGE_END
    by: [data.messageId]
  - {open: TOOL_CALL_START, inside: TOOL_CALL_ARGS, close: TOOL_CALL_END, by: [data.toolCallId]}
  - open: REASONING_MESSAGE_START
    inside: REASONING_MESSAGE_CONTENT
    close: REASONING_MESSAGE_END
    by: [data.messageId]
  - {open: REASONING_START, inside: [], close: REASONING_END, by: [data.messageId]}
  - {open: STEP_STARTED, inside: [], close: STEP_FINISHED, by: [data.subagentRunId, data.stepName]}
  - open: SUBAGENT_STARTED
    inside: []
    close: [SUBAGENT_FINISHED, SUBAGENT_ERROR]
    by: [data.subagentRunId]
levels:
  # The official client raises if a run finishes with a part open.
  grammar/never-closed: error
serve:
  base: /agent
  input: {messages: [{id: m1, role: user, content: Say hello.}]}
  echo: {data.threadId: body.threadId, data.runId: body.runId}
