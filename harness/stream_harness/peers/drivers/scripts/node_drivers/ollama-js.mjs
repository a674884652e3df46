// The driver for Ollama's JavaScript client.

import { load, offer, serve } from "./runtime.mjs";

const { Ollama } = await load("ollama", { since: "0.5.0" });

async function application(running) {
  const { url, headers, input } = running.args;
  const client = new Ollama({ host: url, headers });
  running.onClose(() => client.abort());
  for await (const json of await client.chat({ ...input, stream: true })) {
    await running.item("events", { json });
  }
}

await serve(application, [offer("stream", "ollama")], { name: "ollama-js" });
