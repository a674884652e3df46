// The driver for Anthropic's JavaScript SDK.

import { clientFor, drained, offers, reportEvents } from "./model-apis.mjs";
import { load, serve } from "./runtime.mjs";

const { Anthropic } = await load("@anthropic-ai/sdk", { since: "0.14.0" });

async function application(running) {
  const { messages } = clientFor(running, Anthropic);
  if (running.args.call === "stream") return reportEvents(running, messages);
  const { content } = await (await drained(running, messages)).finalMessage();
  await running.item("text", content.map((block) => block.text ?? "").join(""));
}

await serve(application, offers("anthropic"), { name: "anthropic-js" });
