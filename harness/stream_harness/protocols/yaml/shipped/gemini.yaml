name: gemini
summary: Google's Gemini API, on AI Studio and Vertex AI. It cannot resume.
request:
  method: POST
  path: /v1beta/models/{body.model}:streamGenerateContent?alt=sse
  body: {}
  # Without alt=sse the answer is one JSON array.
  when: {query.alt: sse}
  also:
    - {path: "/*:streamGenerateContent", when: {query.alt: sse}}
events:
  recognise:
    - {data.candidates.*.content: "*"}
    - {data.usageMetadata: "*", data.modelVersion: "*"}
  terminal:
    - {data.candidates.*.finishReason: "?*"}
    - {data.promptFeedback.blockReason: "*"}
  failure: {data.error: "*"}
  # Usage, and the candidates that finish later
  trailing: {data: "*"}
  # Gateways often add the last line of Chat Completions.
  ignore: {data: "[DONE]"}
text:
  - delta: data.candidates.*.content.parts.*.text
    delta_in:
      data.candidates.*.index: [0, null]
      data.candidates.*.content.parts.*.thought: [false, null]
  - role: reasoning
    delta: data.candidates.*.content.parts.*.text
    delta_in:
      data.candidates.*.index: [0, null]
      data.candidates.*.content.parts.*.thought: true
tools:
  - name: data.candidates.*.content.parts.*.functionCall.name
    id: data.candidates.*.content.parts.*.functionCall.id
    whole: data.candidates.*.content.parts.*.functionCall.args
finish:
  reason: data.candidates.*.finishReason | data.promptFeedback.blockReason
  by: [data.candidates.*.index]
  means:
    stop: [STOP]
    length: [MAX_TOKENS]
    filtered: [SAFETY, RECITATION, BLOCKLIST, PROHIBITED_CONTENT, SPII, IMAGE_SAFETY]
usage:
  input: data.usageMetadata.promptTokenCount
  output: data.usageMetadata.candidatesTokenCount
retry:
  statuses: [408, 429, 5xx]
serve:
  input: {model: synthetic, contents: [{role: user, parts: [{text: Say hello.}]}]}
