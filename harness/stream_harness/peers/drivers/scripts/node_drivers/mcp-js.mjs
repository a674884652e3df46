// The driver for MCP's TypeScript SDK: `callTool`, and the messages that its transport gets.

import { load, offer, serve } from "./runtime.mjs";

// Version 2 has a package for the client. In version 1 it is part of the SDK.
const VERSION_2 = "@modelcontextprotocol/client";
const isSleep = ({ caller, itsCaller }) => /reconnect/i.test(caller + itsCaller);
const sdk = await load([VERSION_2, "@modelcontextprotocol/sdk/client/index.js"], {
  since: "1.13.0",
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
  const client = new sdk.Client({ name: "stream-harness", version: "1" });
  client.onerror = (error) => running.hook(error);
  await client.connect(transport);
  if (call === "stream") reportMessages(running, transport);
  const { name, arguments: values } = input.params;
  const [asked, options] = [{ name, arguments: values }, { onprogress() {} }];
  const result = await (isVersion2
    ? client.callTool(asked, options)
    : client.callTool(asked, undefined, options));
  if (call === "stream") return;
  await running.item("text", result.content.map((part) => part.text ?? "").join(""));
}

/** The transport cannot say that a request has failed, so it is watched beneath a client. */
function reportMessages(running, transport) {
  const { onmessage } = transport;
  transport.onmessage = (json, ...rest) => {
    const isAboutTheCall = json.method || json.result?.content;
    if (isAboutTheCall) running.push("events", { json });
    onmessage(json, ...rest);
  };
}

const calls = [offer("stream", "mcp", ["reconnect"]), offer("stream.text", "mcp", ["reconnect"])];
await serve(application, calls, { name: "mcp-js" });
