// The driver for MCP's TypeScript SDK: its transport alone, and `callTool` on top of it.

import { load, offer, serve } from "./runtime.mjs";

// Version 2 has a package for the client. In version 1 it is part of the SDK.
const VERSION_2 = "@modelcontextprotocol/client";
const isSleep = ({ caller, itsCaller }) => /reconnect/i.test(caller + itsCaller);
const sdk = await load([VERSION_2, "@modelcontextprotocol/sdk/client/index.js"], {
  since: "1.10.0",
  isSleep,
});
const isVersion2 = "StreamableHTTPClientTransport" in sdk;
const { StreamableHTTPClientTransport } = isVersion2
  ? sdk
  : await load("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function application(running) {
  const { call, url, headers, input } = running.args;
  const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
  running.onClose(() => transport.close());
  if (call === "stream") return readMessages(running, transport);
  const client = new sdk.Client({ name: "stream-harness", version: "1" });
  client.onerror = (error) => running.hook(error);
  await client.connect(transport);
  const { name, arguments: values } = input.params;
  const [asked, options] = [{ name, arguments: values }, { onprogress() {} }];
  const result = await (isVersion2
    ? client.callTool(asked, options)
    : client.callTool(asked, undefined, options));
  await running.item("text", result.content.map((part) => part.text ?? "").join(""));
}

async function readMessages(running, transport) {
  const answered = new Promise((resolve) => {
    transport.onmessage = (json) => {
      running.push("events", { json });
      if (!json.method) resolve();
    };
  });
  transport.onerror = (error) => running.hook(error);
  await transport.start();
  // A client would set this as it connects.
  transport.setProtocolVersion?.("2025-11-25");
  await transport.send(running.args.input);
  await answered;
}

const calls = [offer("stream", "mcp", ["reconnect"]), offer("stream.text", "mcp", ["reconnect"])];
await serve(application, calls, { name: "mcp-js" });
