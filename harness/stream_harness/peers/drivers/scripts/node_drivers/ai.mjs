// The driver for Vercel's AI SDK: its transport alone, and the chat that useChat wraps.

import { load, offer, serve } from "./runtime.mjs";

// Earlier releases refuse the finishReason that servers now send.
const { AbstractChat, DefaultChatTransport } = await load("ai", { since: "5.0.92" });

/** What each UI framework gives a chat to keep its messages in. */
class State {
  status = "ready";
  messages = [];
  pushMessage = (message) => this.messages.push(message);
  popMessage = () => this.messages.pop();
  replaceMessage = (index, message) => (this.messages[index] = message);
  snapshot = (value) => structuredClone(value);
}

async function application(running) {
  const { call, url, headers, input } = running.args;
  const { id, messages, trigger, ...body } = input;
  const transport = new DefaultChatTransport({ api: `${url}/api/chat`, headers, body });
  if (call === "stream") {
    const request = { chatId: id, messages, trigger, abortSignal: running.signal };
    for await (const json of await transport.sendMessages(request)) {
      await running.item("events", { json });
    }
    return;
  }
  const state = Object.assign(new State(), { messages: messages.slice(0, -1) });
  const chat = new AbstractChat({ id, transport, state, onError: (error) => running.hook(error) });
  running.onClose(() => chat.stop());
  await chat.sendMessage(messages.at(-1));
  // A chat never throws. The page shows a failure by its status.
  if (chat.status === "error") return running.error(chat.error);
  const parts = chat.messages.slice(messages.length).flatMap((message) => message.parts);
  const texts = parts.filter((part) => part.type === "text").map((part) => part.text);
  await running.item("text", texts.join(""));
}

await serve(application, [offer("stream", "ai-sdk"), offer("stream.text", "ai-sdk")]);
