// The driver for the eventsource package.

import { load, serve, speedUp } from "./runtime.mjs";

const { module, version, home } = await load("eventsource");
speedUp(home, () => true);

async function application(running) {
  const { url, headers, events = [], stop_at: stopAt } = running.args;
  const withHeaders = (target, init) =>
    fetch(target, { ...init, headers: { ...headers, ...init.headers } });
  const source = new module.EventSource(url, headers && { fetch: withHeaders });
  running.signal.addEventListener("abort", () => source.close());

  // A server may itself name an event "error" or "open".
  const isFromServer = (event) => "data" in event;
  await new Promise((resolve) => {
    for (const name of new Set(["message", ...events, stopAt ?? "message"])) {
      source.addEventListener(name, (event) => {
        if (!isFromServer(event)) return;
        const value = { event: event.type, data: event.data, id: event.lastEventId };
        running.report("item", { view: "events", value });
        if (name !== stopAt) return;
        source.close();
        resolve();
      });
    }
    source.addEventListener("error", (event) => {
      if (isFromServer(event)) return;
      const message = `ErrorEvent: ${event.message ?? "the connection ended"}`;
      if (source.readyState === source.CLOSED) running.finish("error", message);
      else running.warn(message);
    });
  });
}

const abilities = ["reconnect", "speed", "waits"];
const calls = [{ call: "sse", profiles: ["sse"], abilities, views: ["events"] }];
await serve({ name: "eventsource", version, calls }, application);
