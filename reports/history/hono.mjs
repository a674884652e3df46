// A feed on Hono's own SSE helper, which relays the output of a program that redraws its line.

import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { streamSSE } from "hono/streaming";

const OUTPUT = ["starting", "10%\r50%", "two\nlines", "90%\r100%", "done"];

const app = new Hono().get("/", (context) =>
  streamSSE(context, async (stream) => {
    for (const data of OUTPUT) {
      await stream.writeSSE({ data });
      await stream.sleep(50);
    }
  }),
);
serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(process.argv[2]) });
