// The page's application: one EventSource for each case. `tell` is bound by the driver.

const sources = new Map();

function cancel(id) {
  sources.get(id)?.close();
  sources.delete(id);
}

function start({ case: id, url, events, stop_at: stopAt }) {
  const say = (type, fields) => tell(JSON.stringify({ type, case: id, ...fields }));
  const finish = (type, fields) => {
    cancel(id);
    say(type, fields);
  };
  const source = new EventSource(url);
  sources.set(id, source);

  // A server may itself name an event "error" or "open".
  const isFromServer = (event) => event instanceof MessageEvent;
  for (const name of new Set(["message", ...(events ?? []), stopAt ?? "message"])) {
    source.addEventListener(name, (event) => {
      if (!isFromServer(event)) return;
      const value = { event: event.type, data: event.data, id: event.lastEventId };
      say("item", { view: "events", value });
      if (name === stopAt) finish("end");
    });
  }
  source.addEventListener("error", (event) => {
    if (isFromServer(event)) return;
    if (source.readyState === source.CLOSED) finish("error", { message: "Event: error, closed" });
    else say("warning", { message: "Event: error, reconnecting" });
  });
}
