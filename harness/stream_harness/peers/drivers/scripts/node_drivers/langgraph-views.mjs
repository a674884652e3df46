// An application of `threads.stream`, which reads any of its views side by side.

import { describe } from "./runtime.mjs";

export const VIEW_PROPERTIES = {
  events: "events",
  subscribe: "subscribe",
  messages: "messages",
  "messages-drained": "messages",
  values: "values",
  output: "output",
  tool_calls: "toolCalls",
  subgraphs: "subgraphs",
  subagents: "subagents",
  interrupts: "interrupts",
  extensions: "extensions",
};
const CHANNELS = [
  ...["values", "updates", "messages", "tools", "lifecycle"],
  ...["input", "checkpoints", "tasks", "custom"],
];

export class ThreadApplication {
  #running;
  #thread;
  #subscription;
  #gaveUp = false;

  constructor(running, thread) {
    this.#running = running;
    this.#thread = thread;
    running.onClose(() => thread.close());
    // The views just end when the SDK gives up. This listener is where it says why.
    thread.onError?.((error) => {
      if (error.name === "ProtocolError") running.warn(describe(error));
      else {
        this.#gaveUp = true;
        running.hook(describe(error));
      }
    });
  }

  async run() {
    const { input, delay, views, respond } = this.#running.args;
    const start = async () => input !== undefined && this.#thread.run.start({ input });
    const first = views.filter((view) => respond === undefined || view !== "output");
    if (delay === undefined) {
      // A view that is opened after `run.start` can miss the whole of a short run.
      await Promise.all([this.#readAll(first), start()]);
    } else {
      await start();
      await this.#running.sleepFairly(delay);
      await this.#readAll(first);
    }
    if (respond === undefined) return;
    const [interrupt] = await this.#pendingInterrupts();
    if (!interrupt) return;
    const { interruptId, namespace } = interrupt;
    await this.#thread.input.respond({ interrupt_id: interruptId, namespace, response: respond });
    await this.#readAll(views.filter((view) => view !== "interrupts"));
  }

  async #readAll(views) {
    await together(views.map((view) => this.#read(view)));
  }

  async #read(view) {
    const thread = this.#thread;
    const show = (value) => this.#running.item(view, value, plainMessages);
    const showEach = async (items, read = (item) => item) => {
      for await (const item of items) await show(await read(item));
    };
    const showMessages = async (messages) => {
      for await (const message of messages) {
        if (isOwn(message, thread)) await show(await readMessage(message));
      }
    };
    switch (view.split(":")[0]) {
      case "events":
        return showEach(untilRunEnds(thread.events));
      case "subscribe": {
        // A subscription pauses at the end of a run and resumes with the next.
        const { channels = CHANNELS, namespaces, depth } = this.#running.args;
        this.#subscription ??= await thread.subscribe({ channels, namespaces, depth });
        return showEach(untilRunEnds(this.#subscription));
      }
      case "messages":
        return showMessages(thread.messages);
      case "messages-drained":
        return showMessages(await drained(thread.messages));
      case "values":
        return showEach(thread.values);
      case "output":
        return show(await thread.output);
      case "tool_calls":
        return showEach(thread.toolCalls, readToolCall);
      case "subgraphs":
      case "subagents":
        return readChildren(thread, view, show);
      case "interrupts":
        return showEach(await this.#interrupts(), (each) => ({
          id: each.interruptId,
          value: each.payload ?? null,
        }));
      case "extensions":
        return showEach(thread.extensions[view.slice("extensions:".length)]);
      default:
        throw new Error(`unknown view ${view}`);
    }
  }

  async #interrupts() {
    const subscription = await this.#thread.subscribe({ channels: ["lifecycle", "input"] });
    await drained(untilRunEnds(subscription));
    return this.#thread.interrupted ? this.#pendingInterrupts() : [];
  }

  /** A request for input can follow the end of its run, and the SDK has no way to wait for it. */
  async #pendingInterrupts() {
    while (this.#thread.interrupts.length === 0 && !this.#gaveUp) {
      await this.#running.sleep(0.05);
    }
    return [...this.#thread.interrupts];
  }
}

/** Waits for all, so that one's failure does not cut the others short. */
async function together(promises) {
  const failed = (await Promise.allSettled(promises)).find(({ status }) => status === "rejected");
  if (failed) throw failed.reason;
}

async function drained(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

const joined = async (deltas) => (await drained(deltas)).join("");

/** Steps by hand, since leaving a `for await` would close the subscription. */
async function* untilRunEnds(events) {
  const iterator = events[Symbol.asyncIterator]();
  for (let step = await iterator.next(); !step.done; step = await iterator.next()) {
    yield step.value;
    const { method, params } = step.value;
    const isRoot = method === "lifecycle" && params?.namespace?.length === 0;
    if (isRoot && ["completed", "failed", "interrupted"].includes(params.data?.event)) return;
  }
}

/** The SDK also gives the messages of deeper namespaces, each marked with its own. */
const isOwn = (message, scope) => message.namespace.length === (scope.namespace?.length ?? 0);

async function readMessage(message) {
  return {
    id: message.id,
    text: await joined(message.text),
    reasoning: await joined(message.reasoning),
    tool_calls: (await message.toolCalls).map(({ id, name, args }) => ({ id, name, args })),
    usage: (await message.usage) ?? null,
  };
}

async function readToolCall(call) {
  const seen = { id: call.callId, name: call.name, input: call.input };
  try {
    return { ...seen, output: (await call.output) ?? null };
  } catch (error) {
    return { ...seen, error: error.message };
  }
}

/** A child subscribes when it is read, so each is read as soon as it appears. */
async function readChildren(parent, view, show) {
  const readers = [];
  const readTexts = async (child) => {
    const texts = [];
    for await (const message of child.messages) {
      if (isOwn(message, child)) texts.push(await joined(message.text));
    }
    await show({ path: child.namespace, name: child.name, texts });
  };
  for await (const child of parent[view] ?? []) {
    const reader = together([readTexts(child), readChildren(child, view, show)]);
    // Its failure is raised below, and must not count as unhandled until then.
    reader.catch(() => {});
    readers.push(reader);
  }
  await together(readers);
}

/** The SDK turns a state's messages into class instances, whose JSON is a constructor call. */
function plainMessages(key, value) {
  if (typeof this[key]?.getType !== "function") return value;
  const { id, name, content, tool_calls, tool_call_id, status } = this[key];
  return { type: this[key].getType(), id, name, content, tool_calls, tool_call_id, status };
}
