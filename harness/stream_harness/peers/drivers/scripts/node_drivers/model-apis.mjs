// What the drivers of OpenAI's and Anthropic's SDKs share.

import { offer } from "./runtime.mjs";

/** These SDKs ask again when a request fails, but never pick a stream up. */
export const offers = (profiles) => [offer("stream", profiles), offer("stream.text", profiles)];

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
  return helper;
}
