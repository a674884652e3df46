name: mcp
summary: MCP's Streamable HTTP up to revision 2025-11-25, resumed by a GET with Last-Event-ID.
request:
  method: POST
  headers: &headers
    accept: application/json, text/event-stream
    mcp-protocol-version: "2025-11-25"
  body: {jsonrpc: "2.0", id: 1, method: tools/call, params: {_meta: {progressToken: 1}}}
  when: {body.method: tools/call, body.jsonrpc: "2.0"}
resume:
  method: GET
  when: [{header.mcp-protocol-version: "*"}, {header.mcp-session-id: "*"}]
  carrier: {header: Last-Event-ID}
  # A server sends each message on one connection only.
  one_reader: true
events:
  kind: data.method
  recognise:
    - {data.jsonrpc: "2.0", data.method: notifications/*}
    - {data.jsonrpc: "2.0", data.result.protocolVersion: "*"}
    - {data.jsonrpc: "2.0", data.result.tools: "*"}
    - {data.jsonrpc: "2.0", data.result.content: "*"}
  terminal: {data.result: "*"}
  failure: [{data.error: "*"}, {data.result.isError: true}]
text:
  - delta: data.result.content.*.text
session:
  header: mcp-session-id
  carry: {mcp-protocol-version: data.result.protocolVersion}
  listen: {method: GET, headers: {accept: text/event-stream, mcp-protocol-version: "2025-11-25"}}
  close: {method: DELETE, headers: {mcp-protocol-version: "2025-11-25"}}
  cancel: {when: {body.method: notifications/cancelled}, names: body.params.requestId, id: body.id}
  side:
    - {header.mcp-protocol-version: "*"}
    - {header.mcp-session-id: "*"}
    - {method: POST, body.method: initialize, body.params.protocolVersion: "*"}
  setup:
    - method: POST
      headers: {accept: "application/json, text/event-stream"}
      body:
        jsonrpc: "2.0"
        id: 0
        method: initialize
        params:
          protocolVersion: "2025-11-25"
          capabilities: {}
          clientInfo: {name: stream-harness, version: "1"}
    - method: POST
      headers: *headers
      body: {jsonrpc: "2.0", method: notifications/initialized}
levels:
  # A server may close the connection at any time, for the client to poll.
  grammar/left-to-resume: "off"
  # What an unusable cursor gets is not defined.
  bad-cursor: "off"
  # No stream can be resumed without an id, so a client that keeps its last one loses nothing.
  cursor-reset: warning
serve:
  base: /mcp
  input: {params: {name: greet, arguments: {}}}
  echo:
    data.id: body.id
    data.params.progressToken: body.params._meta.progressToken
    # A client of an earlier revision refuses a later one.
    data.result.protocolVersion: body.params.protocolVersion
  replies:
    # A scenario asks by this header for a session whose own stream ends as soon as it opens.
    - when: {method: GET, header.x-listen: empty}
      headers: {content-type: text/event-stream}
    - when: {body.method: initialize, header.x-listen: empty}
      headers: {mcp-session-id: listening}
      body: &initialized
        jsonrpc: "2.0"
        id: 0
        result:
          protocolVersion: "2025-11-25"
          capabilities: {tools: {}}
          serverInfo: {name: stream-harness, version: "1"}
    - {when: {body.method: initialize}, body: *initialized}
    - when: {body.method: tools/list}
      body: {jsonrpc: "2.0", id: 0, result: {tools: [{name: greet, inputSchema: {type: object}}]}}
    - {when: {body.method: notifications/*}, status: 202}
    - {when: {method: [GET, DELETE]}, status: 405}
