// What the drivers of OpenAI's and Anthropic's SDKs share.

import { offer } from "./runtime.mjs";

/** These SDKs ask again when a request fails, but never pick a stream up. */
export const offers = (profiles) => [
  offer("stream", profiles),
  { ...offer("stream.text", profiles), views: ["usage", "tool_calls"] },
];

/** `views` has, for each view of the finished answer, a function that gives its items. */
export async function reportAnswer(running, views) {
  const [view] = running.args.views ?? ["text"];
  for (const item of views[view]()) await running.item(view, item);
}

/** Ollama's protocol stands in for the JSON Lines that a backend relays to a page. */
export const RELAYED = offer("stream", "ollama");

/** `Stream.fromReadableStream` knows no protocol, so the application looks for the end itself. */
export async function reportRelayed(running, Stream) {
  const { url, headers, input } = running.args;
  const request = { method: "POST", headers, body: JSON.stringify(input), signal: running.signal };
  const response = await fetch(`${url}/api/chat`, request);
  if (!response.ok) return running.error(`HTTP ${response.status}`);
  for await (const json of Stream.fromReadableStream(response.body, new AbortController())) {
    if (json.error) return running.error(json.error);
    await running.item("events", { json });
    if (json.done) return;
  }
  running.error("the stream ended early");
}

/** The URL and the key are always given, so the SDK never falls back on its vendor's. */
export const clientFor = ({ args }, Client) =>
  new Client({ apiKey: "unused", baseURL: args.url, defaultHeaders: args.headers });

export async function reportEvents(running, resource) {
  const request = { ...running.args.input, stream: true };
  for await (const json of await resource.create(request, { signal: running.signal })) {
    await running.item("events", { json });
  }
}

/** The SDK's accumulating helper, once the application has read it to its end. */
export async function drained(running, resource) {
  const helper = resource.stream(running.args.input, { signal: running.signal });
  for await (const _ of helper) await running.pause();
  // A slow application that only loops has now been told of a success, and asks no further.
  if (running.args.pause && helper.errored) running.finish("end");
  return helper;
}
