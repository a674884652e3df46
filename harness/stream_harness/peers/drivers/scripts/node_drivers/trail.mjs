// Follows a case through the client's own code, as far as its stacks show that.

const DEEPEST_STACK = 40;
const FRAME = /^ +at (?:async )?(?:(.*) \()?(.*):(\d+):\d+\)?$/;
// Where a client asks for, reads, decodes and passes on its stream.
const WATCHED = [
  [globalThis, "fetch"],
  [ReadableStream.prototype, "getReader", "pipeThrough", Symbol.asyncIterator],
  [ReadableStreamDefaultReader.prototype, "read"],
  [ReadableStreamDefaultController.prototype, "enqueue", "close", "error"],
  [TransformStreamDefaultController.prototype, "enqueue", "error"],
  [TextDecoder.prototype, "decode"],
];
let isWatching = false;

export class Trail {
  #client;
  #steps = new Map();
  #latest = [];

  /** `client` has the package's `name` and `home`. `current` gives the running case's trail. */
  constructor(client, current) {
    this.#client = client;
    if (!isWatching) watch(current);
  }

  /** Notes the client's frames on the present stack. */
  note() {
    const places = this.#placesIn(new Error().stack);
    if (places.length) this.#latest = places;
    for (const place of places) {
      const key = `${place.file}:${place.line}`;
      const times = (this.#steps.get(key)?.times ?? 0) + 1;
      this.#steps.set(key, { ...place, next: place.line, times });
    }
  }

  /** The fields of a `where` message. An error of the network has no frame of the client's. */
  report(error) {
    const thrownAt = this.#placesIn(error?.stack);
    return { stack: thrownAt.length ? thrownAt : this.#latest, ran: [...this.#steps.values()] };
  }

  #placesIn(stack) {
    const { name, home } = this.#client;
    return String(stack)
      .split("\n")
      .flatMap((text) => {
        const [, caller = "", path = "", line] = text.match(FRAME) ?? [];
        if (!path.includes(home)) return [];
        const file = `${name}/${path.slice(path.indexOf(home) + home.length)}`;
        return [{ file, line: Number(line), function: caller }];
      });
  }
}

function watch(current) {
  isWatching = true;
  Error.stackTraceLimit = DEEPEST_STACK;
  for (const [owner, ...names] of WATCHED) {
    for (const name of names) {
      const original = owner[name];
      owner[name] = function (...values) {
        current()?.note();
        return original.apply(this, values);
      };
    }
  }
}
