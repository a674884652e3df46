// The driver for Anthropic's JavaScript SDK.

import {
  RELAYED,
  clientFor,
  drained,
  offers,
  reportAnswer,
  reportEvents,
  reportRelayed,
} from "./model-apis.mjs";
import { load, serve } from "./runtime.mjs";

const { Anthropic } = await load("@anthropic-ai/sdk", { since: "0.14.0" });
const { Stream } = await load("@anthropic-ai/sdk/streaming");

async function application(running) {
  if (running.args.profile === "ollama") return reportRelayed(running, Stream);
  const { messages } = clientFor(running, Anthropic);
  if (running.args.call === "stream") return reportEvents(running, messages);
  const { content, usage } = await (await drained(running, messages)).finalMessage();
  const calls = content.filter((block) => block.type === "tool_use");
  await reportAnswer(running, {
    text: () => [content.map((block) => block.text ?? "").join("")],
    usage: () => [{ input: usage?.input_tokens, output: usage?.output_tokens }],
    tool_calls: () => calls.map(({ id, name, input }) => ({ id, name, arguments: input })),
  });
}

await serve(application, [...offers("anthropic"), RELAYED], { name: "anthropic-js" });
