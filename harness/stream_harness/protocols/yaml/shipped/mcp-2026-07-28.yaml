name: mcp-2026-07-28
summary: MCP's Streamable HTTP from revision 2026-07-28, which has no sessions and cannot resume.
request:
  method: POST
  headers:
    accept: application/json, text/event-stream
    mcp-protocol-version: "2026-07-28"
    mcp-method: "{body.method}"
    mcp-name: "{body.params.name:base64}"
  body:
    jsonrpc: "2.0"
    id: 1
    method: tools/call
    params:
      _meta:
        progressToken: 1
        io.modelcontextprotocol/protocolVersion: "2026-07-28"
        io.modelcontextprotocol/clientCapabilities: {}
        io.modelcontextprotocol/clientInfo: {name: stream-harness, version: "1"}
  when: {header.mcp-protocol-version: "2026-07-28", body.method: tools/call}
events:
  kind: data.method
  terminal: {data.result: "*"}
  failure: [{data.error: "*"}, {data.result.isError: true}]
text:
  - delta: data.result.content.*.text
session:
  side: {header.mcp-protocol-version: "2026-07-28"}
serve:
  base: /mcp
  input: {params: {name: greet, arguments: {}}}
  echo: {data.id: body.id, data.params.progressToken: body.params._meta.progressToken}
  replies:
    - when: {body.method: server/discover}
      body:
        jsonrpc: "2.0"
        id: 0
        result:
          resultType: complete
          supportedVersions: ["2026-07-28"]
          capabilities: {tools: {}}
          ttlMs: 0
          cacheScope: private
    - when: {body.method: tools/list}
      body:
        jsonrpc: "2.0"
        id: 0
        result:
          resultType: complete
          tools: [{name: greet, inputSchema: {type: object}}]
          ttlMs: 0
          cacheScope: private
