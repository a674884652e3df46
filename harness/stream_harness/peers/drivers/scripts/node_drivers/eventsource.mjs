// The driver for the eventsource package.

import { load, offer, serve } from "./runtime.mjs";

const module = await load("eventsource", { since: "3.0.0", isSleep: () => true });

async function application(running) {
  const { url, headers, events = [], stop_at: stopAt } = running.args;
  const withHeaders = (target, init) =>
    fetch(target, { ...init, headers: { ...headers, ...init.headers } });
  const source = new module.EventSource(url, headers && { fetch: withHeaders });
  running.onClose(() => source.close());

  // A server may itself name an event "error" or "open".
  const isFromServer = (event) => "data" in event;
  await new Promise((resolve) => {
    for (const name of new Set(["message", ...events, stopAt ?? "message"])) {
      source.addEventListener(name, (event) => {
        if (!isFromServer(event)) return;
        running.push("events", { event: event.type, data: event.data, id: event.lastEventId });
        if (name !== stopAt) return;
        source.close();
        resolve();
      });
    }
    source.addEventListener("error", (event) => {
      if (isFromServer(event)) return;
      const message = `ErrorEvent: ${event.message ?? "the connection ended"}`;
      if (source.readyState === source.CLOSED) running.error(message);
      else running.warn(message);
    });
  });
}

await serve(application, [offer("sse", "sse", ["reconnect"])]);
