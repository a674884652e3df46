// The driver's side of the protocol, for Node. The client is found from the working directory.

import { AsyncLocalStorage } from "node:async_hooks";
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as wait } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { format } from "node:util";

const DRIVERS = new URL(".", import.meta.url).href;
const currentCase = new AsyncLocalStorage();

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

  constructor(message) {
    this.args = Object.fromEntries(Object.entries(message).filter(([, value]) => value !== null));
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

/** Divides by the case's speed each timer for which `isSleep(caller, itsCaller)` holds. */
export function speedUp(isSleep) {
  const original = globalThis.setTimeout;
  globalThis.setTimeout = Object.assign((callback, delay, ...rest) => {
    const speed = currentCase.getStore()?.args.speed ?? 1;
    const scaled = speed !== 1 && delay > 0 && isSleep(...new Error().stack.split("\n").slice(2));
    return original(callback, scaled ? delay / speed : delay, ...rest);
  }, original);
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

  output({ type: "hello", protocol: 1, ...hello });
  // Not node:readline, which may also end a line at U+2028.
  let unfinished = "";
  for await (const text of process.stdin.setEncoding("utf8")) {
    const lines = text.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const message of lines.map((line) => JSON.parse(line))) {
      if (message.type === "start") start(message);
      else cancel(open.get(message.case));
    }
  }
  process.exit(0);
}
