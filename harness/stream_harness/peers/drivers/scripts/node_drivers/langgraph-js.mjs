// The driver for @langchain/langgraph-sdk: what the installed release offers, and its run calls.

import { ThreadApplication, VIEW_PROPERTIES } from "./langgraph-views.mjs";
import { load, serve } from "./runtime.mjs";

const module = await load("@langchain/langgraph-sdk");

// Each call's method, its view, and the method's arguments.
const CALLS = {
  "runs.stream": [
    "runs.stream",
    "parts",
    (args, options) => [
      args.thread ?? null,
      args.assistant,
      {
        ...options,
        input: args.input,
        streamMode: args.stream_mode,
        streamSubgraphs: args.subgraphs,
        streamResumable: args.resumable,
      },
    ],
  ],
  "runs.join_stream": [
    "runs.joinStream",
    "parts",
    (args, options) => [
      args.thread,
      args.run,
      { ...options, lastEventId: args.last_event_id, streamMode: args.stream_mode },
    ],
  ],
  "threads.join_stream": [
    "threads.joinStream",
    "parts",
    (args, options) => [args.thread, { ...options, lastEventId: args.last_event_id }],
  ],
  "runs.wait": [
    "runs.wait",
    "result",
    (args, options) => [args.thread ?? null, args.assistant, { ...options, input: args.input }],
  ],
  "runs.join": ["runs.join", "result", (args, options) => [args.thread, args.run, options]],
  "runs.cancel": [
    "runs.cancel",
    "result",
    (args, options) => [args.thread, args.run, true, undefined, options],
  ],
};

async function application(running) {
  const { args, stop: signal } = running;
  const { call, url, headers = {}, timeout } = args;
  const idle = timeout ? { streamIdleReconnect: timeout * 1000 } : {};
  const websocket = args.profile === "langgraph-ws";
  // The SDK refuses default headers over WebSocket, and asks for a factory instead.
  const client = new module.Client({ apiUrl: url, defaultHeaders: websocket ? {} : headers });
  if (call === "threads.stream") {
    const webSocketFactory = (target) => new WebSocket(target, { headers });
    const transport = websocket ? { transport: "websocket", webSocketFactory } : idle;
    const thread = client.threads.stream(args.thread, {
      assistantId: args.assistant,
      ...transport,
    });
    return new ThreadApplication(running, thread).run();
  }
  const [method, view, parameters] = CALLS[call];
  const [resource, name] = method.split(".");
  const result = await client[resource][name](...parameters(args, { signal, ...idle }));
  if (view === "result") return running.item(view, result);
  for await (const { event, data, id } of result) {
    await running.item(view, { event, json: data ?? null, id: id ?? undefined });
    const runDone = event === "metadata" && data?.status === "run_done";
    if (call === "threads.join_stream" && runDone) return;
  }
}

/** Looks at a client that never connects. */
function survey() {
  const client = new module.Client({ apiUrl: "http://127.0.0.1" });
  const calls = [];
  const missing = {};
  const has = (name, present, what) => {
    if (!present) missing[name] = `this release has no ${what}`;
    return present;
  };
  const offer = (call, profile, views, source = "") => {
    // JavaScript has no signatures to inspect, but a method's source names the options it reads.
    const abilities = ["reconnect", "speed", "waits"];
    if (source.includes("streamIdleReconnect")) abilities.push("timeout");
    if (source.includes("lastEventId")) abilities.push("last-event-id");
    calls.push({ call, profiles: [profile], abilities, views });
  };
  for (const [call, [method, view]] of Object.entries(CALLS)) {
    const [resource, name] = method.split(".");
    const found = client[resource][name];
    if (has(call, found, method)) offer(call, "langgraph-runs", [view], String(found));
  }
  if (has("threads.stream", client.threads.stream, "threads.stream")) {
    const thread = client.threads.stream({ assistantId: "survey" });
    const views = Object.entries(VIEW_PROPERTIES)
      .filter(([view, property]) => has(view, property in thread, `thread.${property}`))
      .map(([view]) => view);
    const source = String(client.threads.stream);
    offer("threads.stream", "langgraph-events", views, source);
    if (has("langgraph-ws", source.includes("websocket"), "WebSocket transport")) {
      offer("threads.stream", "langgraph-ws", views);
    }
  }
  return { calls, missing };
}

const { calls, missing } = survey();
await serve(application, calls, { name: "langgraph-js", missing });
