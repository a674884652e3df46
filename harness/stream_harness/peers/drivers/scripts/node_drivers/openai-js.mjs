// The driver for OpenAI's JavaScript SDK.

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

const { OpenAI } = await load("openai", { since: "4.15.0" });
const { Stream } = await load("openai/streaming");

async function application(running) {
  if (running.args.profile === "ollama") return reportRelayed(running, Stream);
  const client = clientFor(running, OpenAI);
  const chats = running.args.profile === "openai-chat";
  const resource = chats ? client.chat.completions : client.responses;
  if (running.args.call === "stream") return reportEvents(running, resource);
  if (chats) {
    // Before 5.0 the helper was in beta.
    const helper = await drained(running, resource.stream ? resource : client.beta.chat.completions);
    const { choices, usage } = await helper.finalChatCompletion();
    const { content, tool_calls: calls = [] } = choices[0]?.message ?? {};
    return reportAnswer(running, {
      text: () => [content ?? ""],
      usage: () => [{ input: usage?.prompt_tokens, output: usage?.completion_tokens }],
      tool_calls: () => calls.map((call) => toolCall(call.id, call.function)),
    });
  }
  const { output, usage, error } = await (await drained(running, resource)).finalResponse();
  if (error) return running.error(`${error.code}: ${error.message}`);
  const messages = output.filter((item) => item.type === "message");
  const parts = messages.flatMap((message) => message.content);
  const calls = output.filter((item) => item.type === "function_call");
  await reportAnswer(running, {
    text: () => [parts.map((part) => part.text ?? "").join("")],
    usage: () => [{ input: usage?.input_tokens, output: usage?.output_tokens }],
    tool_calls: () => calls.map((call) => toolCall(call.call_id, call)),
  });
}

const toolCall = (id, { name, arguments: text }) => ({ id, name, arguments: JSON.parse(text) });

const profiles = OpenAI.Responses ? ["openai-responses", "openai-chat"] : ["openai-chat"];
const missing = OpenAI.Responses ? {} : { "openai-responses": "this release has no responses" };
await serve(application, [...offers(profiles), RELAYED], { name: "openai-js", missing });
