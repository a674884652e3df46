// The driver's side of the protocol, for Node. docs/drivers.md describes what it exports.

import { AsyncLocalStorage } from "node:async_hooks";
import { setTimeout as wait } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { format } from "node:util";

import { findPackage, isOlder } from "./packages.mjs";
import { Trail } from "./trail.mjs";

// What is thrown in these is the driver's own failure.
const OWN_CODE = [new URL(".", import.meta.url).href, pathToFileURL(process.argv[1] ?? "-").href];
// Clients leave their waits between attempts to these.
const RETRY_HELPERS = /\/node_modules\/(p-retry|retry|async-retry|exponential-backoff)\//;
const currentCase = new AsyncLocalStorage();
// A case with no timer due within so many milliseconds has nothing left to run.
const IDLE_HORIZON = 10_000;
// A timer that is due may take so long to be run.
const OVERDUE = 250;
// A timer that outlasts so many sleeps is a deadline for the retries, and no timeout of one read.
const SLEEPS_WITHIN_A_DEADLINE = 20;
const realNow = performance.now.bind(performance);
// The first package that was loaded.
let client;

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
  if (running) return running.fail(error, { uncaught: true });
  console.error(error);
  process.exit(1);
});

// The seconds after which an application that holds looks whether it may read on.
const LOOK_AGAIN = 0.05;
const PINGS_IN_A_SECOND = 20;
// More than the harness gives a client to close its connections.
const SECONDS_TO_HANG_UP = 3;

class Case {
  #over = new AbortController();
  #abandoned = new AbortController();
  signal = this.#abandoned.signal;
  // The count of pings at which a call that has ended is abandoned.
  #lastPing = Infinity;
  // For each timer: when it is due, what it does, and the sleeps since it was set.
  timers = new Map();
  // The milliseconds that shortening its sleeps has saved.
  skipped = 0;
  pings = 0;

  constructor(message) {
    this.args = Object.fromEntries(Object.entries(message).filter(([, value]) => value !== null));
    if (this.args.trace) this.trail = new Trail(client, () => currentCase.getStore()?.trail);
  }

  get isOver() {
    return this.#over.signal.aborted;
  }

  get speed() {
    return this.args.speed ?? 1;
  }

  /** Whether only bytes from the server could make the client do anything more. */
  isIdle() {
    const now = realNow();
    for (const [timer, { due }] of this.timers) {
      if (due < now - OVERDUE) this.timers.delete(timer);
    }
    return [...this.timers.values()].every(({ due }) => due > now + IDLE_HORIZON);
  }

  /** Notes that a sleep was shortened by so much, and fires the deadlines that it has passed. */
  skip(milliseconds) {
    this.skipped += milliseconds;
    const now = realNow();
    for (const [timer, pending] of this.timers) {
      pending.sleeps += 1;
      pending.skipped += milliseconds;
      const hasPassed = now < pending.due && pending.due <= now + pending.skipped;
      if (hasPassed && pending.sleeps >= SLEEPS_WITHIN_A_DEADLINE) {
        clearTimeout(timer);
        setImmediate(pending.expire);
      }
    }
  }

  report(type, fields, replacer) {
    if (!this.isOver) output({ type, case: this.args.case, ...fields }, replacer);
  }

  async item(view, value, replacer) {
    this.report("item", { view, value: value ?? null }, replacer);
    await this.pause();
  }

  /** What the application does between two items. */
  async pause() {
    while (this.args.hold && !this.isOver) await this.sleep(LOOK_AGAIN);
    await this.sleep(this.args.pause);
  }

  /** Like `item`, for a client that pushes its events and so cannot be made to wait. */
  push(view, value) {
    this.trail?.note();
    this.report("item", { view, value: value ?? null });
  }

  warn(message) {
    this.report("warning", { message });
  }

  /** The client called the application's hook for errors. */
  hook(error) {
    this.trail?.note();
    this.report("hook", { message: messageOf(error) });
  }

  /** The client has failed, and says so in some other way than by throwing. */
  error(error) {
    this.finish("error", messageOf(error), error);
  }

  /** For an application that can stop reading only by aborting. It aborts when the case is over. */
  get stop() {
    return this.#over.signal;
  }

  /** Calls `close` when the case is over or cancelled. */
  onClose(close) {
    this.#over.signal.addEventListener("abort", close);
  }

  async sleep(seconds) {
    if (seconds) await wait(seconds * 1000, undefined, { signal: this.#over.signal });
  }

  /** Counts only the time in which both the harness and the client are running. */
  async sleepFairly(seconds) {
    const until = this.pings + seconds * PINGS_IN_A_SECOND;
    while (this.pings < until) await this.sleep(LOOK_AGAIN);
  }

  sayWhere(error) {
    if (this.trail) this.report("where", this.trail.report(error));
  }

  finish(type, message, error, more = {}) {
    this.sayWhere(error);
    this.report(type, { message, ...more });
    // To abort `signal` now would close a connection that the client has left open, and hide it.
    this.#lastPing = Math.min(this.#lastPing, this.pings + SECONDS_TO_HANG_UP * PINGS_IN_A_SECOND);
    this.#over.abort();
  }

  fail(error, more) {
    const thrownAt = String(error?.stack).match(/^ +at .*/m)?.[0];
    const isOurs = OWN_CODE.some((place) => thrownAt?.includes(place));
    this.finish(isOurs ? "broken" : "error", describe(error), error, more);
  }

  notePing() {
    this.pings += 1;
    if (this.pings >= this.#lastPing) this.close();
  }

  close() {
    // What the client throws as it is closed still belongs to its case.
    currentCase.run(this, () => {
      this.#over.abort();
      this.#abandoned.abort();
    });
  }
}

export const describe = (error) =>
  error instanceof Error ? `${error.name}: ${error.message}` : `Error: ${format(error)}`;

const messageOf = (error) => (typeof error === "string" ? error : describe(error));

function refuse(message) {
  console.error(message);
  process.exit(1);
}

/** Most sleeps are a timer inside a promise. The other timers are timeouts. */
const isInPromise = ({ itsCaller }) => itsCaller.includes("new Promise");

/**
 * Imports the client's module. `specifier` is a URL or a package's name, or a list of names of
 * which the first that is installed is taken. `since` is the oldest release that will do.
 */
export async function load(specifier, { since, isSleep = isInPromise } = {}) {
  const found = findPackage([specifier].flat());
  if (found.problem) refuse(found.problem);
  const { entry, name, version, home } = found;
  if (since && isOlder(version, since)) {
    refuse(`${name} ${version} is too old: this driver needs ${since} or later.`);
  }
  if (!client) {
    client = { name, version, home };
    speedUp(home, isSleep);
  }
  return import(entry);
}

/** One way of calling the client, as `serve` takes it. */
export const offer = (call, profiles, abilities = []) => ({
  call,
  profiles: [profiles].flat(),
  abilities: [...abilities, "speed", "waits"],
});

/**
 * Reports each sleep of the package at `home`, and divides it by the case's speed. A sleep is a
 * timer for which `isSleep` holds, given the stack's lines for the function that set it and the
 * one above.
 */
function speedUp(home, isSleep) {
  const { setTimeout: set, clearTimeout: clear } = globalThis;
  globalThis.setTimeout = Object.assign((callback, delay, ...rest) => {
    const running = currentCase.getStore();
    if (!running || !(delay > 0)) return set(callback, delay, ...rest);
    const [caller = "", itsCaller = ""] = new Error().stack.split("\n").slice(2);
    let length = delay;
    if (RETRY_HELPERS.test(caller) || (caller.includes(home) && isSleep({ caller, itsCaller }))) {
      const at = (performance.timeOrigin + realNow()) / 1000;
      running.report("wait", { seconds: Math.min(delay, Number.MAX_VALUE) / 1000, at });
      running.trail?.note();
      length = delay / running.speed;
      running.skip(delay - length);
    }
    const timer = set(callback, length, ...rest);
    const expire = () => callback(...rest);
    running.timers.set(timer, { due: realNow() + length, expire, sleeps: 0, skipped: 0 });
    return timer;
  }, set);
  globalThis.clearTimeout = (timer) => {
    currentCase.getStore()?.timers.delete(timer);
    clear(timer);
  };
  // Node's own does not go through `setTimeout`.
  AbortSignal.timeout = (delay) => {
    const controller = new AbortController();
    const reason = new DOMException("The operation was aborted due to timeout", "TimeoutError");
    setTimeout(() => controller.abort(reason), delay).unref();
    return controller.signal;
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

/** Runs `application` for each case, until the harness closes stdin. */
export async function serve(application, calls, hello = {}) {
  if (!client) refuse("The driver must call load() before serve().");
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

  function pong() {
    open.forEach((running) => running.notePing());
    const hurried = [...open.values()].filter((running) => running.speed > 1 && !running.isOver);
    const idle = hurried.filter((running) => running.isIdle());
    // First the client reads what has come for it.
    setImmediate(() => output({ type: "pong", idle: idle.map((running) => running.args.case) }));
  }

  const { name, version } = client;
  const abilities = { answers_pings: true, holds: true, traces: true };
  output({ type: "hello", protocol: 1, ...abilities, name, version, calls, ...hello });
  // Not node:readline, which may also end a line at U+2028.
  let unfinished = "";
  for await (const text of process.stdin.setEncoding("utf8")) {
    const lines = text.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const message of lines.map((line) => JSON.parse(line))) {
      if (message.type === "start") start(message);
      else if (message.type === "ping") pong();
      else if (message.type === "release") open.forEach((running) => (running.args.hold = false));
      else if (message.type === "where") open.get(message.case)?.sayWhere();
      else open.get(message.case)?.close();
    }
  }
  process.exit(0);
}
