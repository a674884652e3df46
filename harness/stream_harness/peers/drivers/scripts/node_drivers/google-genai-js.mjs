// The driver for Google's JavaScript SDK for Gemini.

import { load, offer, serve } from "./runtime.mjs";

const { GoogleGenAI } = await load("@google/genai", { since: "0.7.0" });

async function application(running) {
  const { url, headers, input } = running.args;
  // With a key and no Vertex AI, the SDK looks for no cloud credentials.
  const httpOptions = { baseUrl: url, ...(headers && { headers }) };
  const { models } = new GoogleGenAI({ apiKey: "unused", vertexai: false, httpOptions });
  const config = { ...input.generationConfig, abortSignal: running.signal };
  const request = { model: input.model, contents: input.contents, config };
  for await (const { sdkHttpResponse, ...json } of await models.generateContentStream(request)) {
    await running.item("events", { json });
  }
}

await serve(application, [offer("stream", "gemini", ["typed"])], { name: "google-genai-js" });
