// The driver for @microsoft/fetch-event-source: on a feed, and on a POST, as chat pages use it.

import { load, offer, serve } from "./runtime.mjs";

// It is written for a browser, and needs no more of one than this.
globalThis.window = globalThis;
globalThis.document = new EventTarget();
const { fetchEventSource } = await load("@microsoft/fetch-event-source", { isSleep: () => true });

async function application(running) {
  const { call, url, headers, input, last_event_id: cursor, stop_at: stopAt } = running.args;
  const options = { signal: running.stop, onerror: (error) => running.hook(error) };
  if (call === "sse") {
    return fetchEventSource(url, {
      ...options,
      headers: { ...headers, ...(cursor && { "last-event-id": cursor }) },
      onmessage({ event, data, id }) {
        running.push("events", { event: event || "message", data, id });
        if ((event || "message") === stopAt) running.finish("end");
      },
    });
  }
  return fetchEventSource(`${url}/chat/completions`, {
    ...options,
    method: "POST",
    headers: { ...headers, "content-type": "application/json" },
    body: JSON.stringify(input),
    onmessage({ data }) {
      if (data === "[DONE]") running.finish("end");
      else running.push("events", { data });
    },
  });
}

const calls = [offer("sse", "sse", ["reconnect", "last-event-id"]), offer("stream", "openai-chat")];
await serve(application, calls, { name: "fetch-event-source" });
