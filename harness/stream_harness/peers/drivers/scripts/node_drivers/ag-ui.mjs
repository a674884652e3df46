// The driver for @ag-ui/client: the events of `run`, and the messages of `runAgent`.

import { load, offer, serve } from "./runtime.mjs";

const { HttpAgent } = await load("@ag-ui/client", { since: "0.0.35" });

async function application(running) {
  const { call, url, headers, input } = running.args;
  const { threadId, messages: initialMessages, state: initialState } = input;
  const agent = new HttpAgent({ url, headers, threadId, initialMessages, initialState });
  running.onClose(() => agent.abortRun());
  if (call === "stream") return agent.run(input).forEach((json) => running.push("events", { json }));
  const onRunErrorEvent = ({ event }) => running.hook(`RUN_ERROR: ${event.message}`);
  const { newMessages } = await agent.runAgent(input, { onRunErrorEvent });
  const answers = newMessages.filter((message) => message.role === "assistant");
  await running.item("text", answers.map((message) => message.content ?? "").join(""));
}

const calls = [offer("stream", "ag-ui"), offer("stream.text", "ag-ui")];
await serve(application, calls, { name: "ag-ui" });
