// The driver's side of the protocol, for Node. The client is found from the working directory.

import { AsyncLocalStorage } from "node:async_hooks";
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as wait } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { format } from "node:util";

const DRIVERS = new URL(".", import.meta.url).href;
const currentCase = new AsyncLocalStorage();
// A case with no timer due within so many milliseconds has nothing left to run.
const IDLE_HORIZON = 10_000;
// A timer that is due may take so long to be run.
const OVERDUE = 250;
const realNow = performance.now.bind(performance);

// stdout is kept for the protocol. Whatever else is printed goes to stderr.
const write = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);
const output = (message, replacer) => write(`${JSON.stringify(message, replacer)}\n`);

for (const level of ["warn", "error"]) {
  const print = console[level];
  console[level] = (...parts) => {
    const running = currentCase.getStore();
    if (running) running.warn(format(...parts));
    else print(...parts);
  };
}

// This would have ended an application, so it ends the case. Unhandled rejections come here too.
process.on("uncaughtException", (error) => {
  const running = currentCase.getStore();
  if (running) return running.fail(error);
  console.error(error);
  process.exit(1);
});

class Case {
  #over = new AbortController();
  signal = this.#over.signal;
  // When each of its timers is due.
  timers = new Map();
  // The milliseconds that shortening its sleeps has saved.
  skipped = 0;

  constructor(message) {
    this.args = Object.fromEntries(Object.entries(message).filter(([, value]) => value !== null));
  }

  get speed() {
    return this.args.speed ?? 1;
  }

  /** Whether only bytes from the server could make the client do anything more. */
  isIdle() {
    const now = realNow();
    for (const [timer, due] of this.timers) {
      if (due < now - OVERDUE) this.timers.delete(timer);
    }
    return [...this.timers.values()].every((due) => due > now + IDLE_HORIZON);
  }

  report(type, fields, replacer) {
    if (!this.signal.aborted) output({ type, case: this.args.case, ...fields }, replacer);
  }

  async item(view, value, replacer) {
    this.report("item", { view, value: value ?? null }, replacer);
    await this.sleep(this.args.pause);
  }

  warn(message) {
    this.report("warning", { message });
  }

  /** The client called the application's hook for errors. */
  hook(message) {
    this.report("hook", { message });
  }

  async sleep(seconds) {
    if (seconds) await wait(seconds * 1000, undefined, { signal: this.signal });
  }

  finish(type, message) {
    this.report(type, { message });
    this.close();
  }

  fail(error) {
    const thrownAt = String(error?.stack).match(/^ +at .*/m)?.[0];
    this.finish(thrownAt?.includes(DRIVERS) ? "broken" : "error", describe(error));
  }

  close() {
    this.#over.abort();
  }
}

export const describe = (error) =>
  error instanceof Error ? `${error.name}: ${error.message}` : `Error: ${format(error)}`;

/** Imports the package, and gives its version and the URL of its directory. */
export async function load(name) {
  let entry;
  try {
    entry = import.meta.resolve(name, pathToFileURL("./").href);
  } catch (error) {
    console.error(error.message);
    process.exit(1);
  }
  for (let home = new URL(".", entry); home.pathname !== "/"; home = new URL("..", home)) {
    const file = new URL("package.json", home);
    const manifest = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
    if (manifest.version) {
      return { module: await import(entry), version: manifest.version, home: home.href };
    }
  }
  throw new Error(`no package.json gives the version of ${entry}`);
}

/**
 * Reports each sleep of the package at `home`, and divides it by the case's speed. A sleep is a
 * timer for which `isSleep` holds, given the stack's line above the function that set it.
 */
export function speedUp(home, isSleep) {
  const { setTimeout: set, clearTimeout: clear } = globalThis;
  globalThis.setTimeout = Object.assign((callback, delay, ...rest) => {
    const running = currentCase.getStore();
    if (!running || !(delay > 0)) return set(callback, delay, ...rest);
    const [caller, itsCaller] = new Error().stack.split("\n").slice(2);
    let length = delay;
    if (caller?.includes(home) && isSleep(itsCaller)) {
      const at = (performance.timeOrigin + realNow()) / 1000;
      running.report("wait", { seconds: Math.min(delay, Number.MAX_VALUE) / 1000, at });
      length = delay / running.speed;
      running.skipped += delay - length;
    }
    const timer = set(callback, length, ...rest);
    running.timers.set(timer, realNow() + length);
    return timer;
  }, set);
  globalThis.clearTimeout = (timer) => {
    currentCase.getStore()?.timers.delete(timer);
    clear(timer);
  };
  // The package sees the time that its sleeps would have taken, in case it retries until a deadline.
  for (const clock of [Date, performance]) {
    const read = clock.now.bind(clock);
    clock.now = () => {
      const skipped = currentCase.getStore()?.skipped;
      const sees = skipped && new Error().stack.split("\n")[2]?.includes(home);
      return sees ? read() + Math.round(skipped) : read();
    };
  }
}

export async function serve(hello, application) {
  const open = new Map();

  function start(message) {
    const running = new Case(message);
    open.set(message.case, running);
    currentCase.run(running, () => {
      running.signal.addEventListener("abort", () => open.delete(message.case));
      application(running).then(
        () => running.finish("end"),
        (error) => running.fail(error),
      );
    });
  }

  function cancel(running) {
    // What the client throws as it is closed still belongs to its case.
    if (running) currentCase.run(running, () => running.close());
  }

  function pong() {
    const idle = [...open.values()].filter((running) => running.speed > 1 && running.isIdle());
    // First the client reads what has come for it.
    setImmediate(() => output({ type: "pong", idle: idle.map((running) => running.args.case) }));
  }

  output({ type: "hello", protocol: 1, answers_pings: true, ...hello });
  // Not node:readline, which may also end a line at U+2028.
  let unfinished = "";
  for await (const text of process.stdin.setEncoding("utf8")) {
    const lines = text.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const message of lines.map((line) => JSON.parse(line))) {
      if (message.type === "start") start(message);
      else if (message.type === "ping") pong();
      else cancel(open.get(message.case));
    }
  }
  process.exit(0);
}
