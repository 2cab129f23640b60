// Builds the `message` that a script sees, then freezes all that is global, so that no run leaves a trace for the next.
(function (script, readContext, wholeDecimals, isDouble, library) {
  const { parse, stringify, rawJSON } = JSON;

  class PermanentError extends Error {}
  Object.defineProperty(PermanentError.prototype, "name", { value: "PermanentError" });

  // A number with more digits than a double holds. It keeps them unless it is calculated with.
  class LongNumber {
    #digits;
    constructor(digits) { this.#digits = digits; }
    toString() { return this.#digits; }
    toJSON() { return rawJSON(this.#digits); }
    [Symbol.toPrimitive](hint) { return hint === "string" ? this.#digits : Number(this.#digits); }
  }

  const significant = (digits) => digits.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

  // This run's body, if the caller has seen that it has no long number. Searching it here costs more than parsing it.
  let plainBody;

  function parseLong(text, reviver) {
    if (text === plainBody || !/[\d.]{16}/.test(text)) return parse(text, reviver);
    return parse(text, function (key, value, context) {
      const changed = typeof value === "number" && significant(context.source) !== significant(String(value));
      const kept = changed ? new LongNumber(context.source) : value;
      return reviver ? reviver.call(this, key, kept, context) : kept;
    });
  }

  // To JavaScript, a price of 20.00 is a count of 20. But QuickJS holds a number either as a double or as an integer,
  // and keeps that as it is moved. So only numbers like 20.00 stay doubles, and these get their spelling back.
  // This run's, by value: the first spelling, the keys that had one, and whether the value was spelt in several ways.
  let wholes = new Map();

  // This run's body, if the script has nothing else to take such a number from.
  let onlyBody;

  function noteWholes(text) {
    for (const [key, spelling] of parse(wholeDecimals(text) ?? "[]")) {
      const value = Number(spelling);
      if (!wholes.has(value)) wholes.set(value, { first: spelling, raw: undefined, keys: new Set(), varies: false });
      const whole = wholes.get(value);
      whole.varies ||= spelling !== whole.first;
      if (!spelling.includes(".")) continue;
      whole.raw ??= rawJSON(spelling);
      whole.keys.add(key);
    }
  }

  // A list's items count as under the list's key.
  function makeIntegers(parent, listKey) {
    const keys = Array.isArray(parent) ? undefined : Object.keys(parent);
    for (let index = 0, count = (keys ?? parent).length; index < count; index++) {
      const at = keys ? keys[index] : index;
      const item = parent[at];
      if (typeof item === "number") {
        if ((item | 0) === item && !wholes.get(item)?.keys.has(keys ? at : listKey)) parent[at] = item | 0;
      } else if (typeof item === "object" && item !== null) makeIntegers(item, keys ? at : listKey);
    }
  }

  JSON.parse = (text, reviver) => {
    const parsed = [parseLong(text, reviver)];
    if (reviver || typeof text !== "string") return parsed[0];
    if (text.includes(".0")) noteWholes(text.toWellFormed());
    if (wholes.size > 0 || text !== onlyBody) makeIntegers(parsed, "");
    return parsed[0];
  };

  // Under its own key, and in a list where that matters, the caller finds a number's spelling by its place.
  function spellWhole(key, item) {
    if (typeof item !== "number") return item;
    const whole = wholes.get(item);
    const isMoved = whole && !whole.keys.has(key) && !(whole.varies && Array.isArray(this));
    return isMoved && isDouble(item) ? whole.raw : item;
  }

  JSON.stringify = (value, replacer, space) =>
    stringify(value, replacer ?? (wholes.size > 0 && typeof value === "object" ? spellWhole : undefined), space);

  function toJson(value, write = stringify) {
    try {
      return write(value);
    } catch {
      // Several times slower, so only for what has a BigInt.
      return stringify(value, function (key, item) {
        if (typeof item === "bigint") return rawJSON(String(item));
        return write === stringify ? item : spellWhole.call(this, key, item);
      });
    }
  }

  const toSpeltJson = (value) => toJson(value, JSON.stringify);

  const keyIn = (object, name) =>
    Object.hasOwn(object, name) ? name : Object.keys(object).find((key) => key.toLowerCase() === name.toLowerCase());

  function changes(before, after, write) {
    const changed = Object.create(null);
    for (const name of Object.keys({ ...before, ...after })) {
      if (before[name] !== after[name] && toJson(before[name]) !== toJson(after[name])) changed[name] = after[name] ?? null;
    }
    return write(changed);
  }

  class Message {
    #state;
    constructor(state) {
      this.#state = state;
      Object.seal(this);
    }

    // Most scripts read only the body, so the rest is fetched when it is first asked for.
    get #context() {
      this.#state.context ??= JSON.parse(readContext());
      return this.#state.context;
    }

    get headers() { return this.#context.headers; }
    set headers(value) { this.#context.headers = value; }
    get properties() { return this.#context.properties; }
    set properties(value) { this.#context.properties = value; }
    get attempt() { return this.#context.attempt; }

    get response() {
      const { response } = this.#context;
      return response && { ...response, get json() { return JSON.parse(response.body); } };
    }

    get error() {
      const { error, errorAnswer } = this.#context;
      return error && { ...error, status: errorAnswer?.status ?? null, body: errorAnswer?.body ?? "" };
    }

    get body() {
      const state = this.#state;
      if (state.json !== undefined) {
        const current = toJson(state.json);
        state.parsedAs ??= current === state.body ? current : toJson(parseLong(state.body));
        if (current !== state.parsedAs) return wholes.size > 0 ? toSpeltJson(state.json) : current;
      }
      if (state.body == null) throw new PermanentError(`the body ${state.unreadable}`);
      return state.body;
    }

    set body(value) {
      const state = this.#state;
      state.body = typeof value === "string" ? value : value == null ? "" : toSpeltJson(value);
      state.json = undefined;
      state.parsedAs = undefined;
      state.replaced = true;
    }

    get json() {
      const state = this.#state;
      if (state.json === undefined) {
        const text = this.body;
        try {
          state.json = JSON.parse(text);
        } catch (error) {
          throw error instanceof SyntaxError ? new PermanentError("the body is not JSON") : error;
        }
      }
      return state.json;
    }

    set json(value) { this.body = toSpeltJson(value); }

    getBody() { return this.body; }
    setBody(value) { this.body = value; }
    getHeaders() { return this.headers; }
    getHeader(name) { const key = keyIn(this.headers, name); return key && this.headers[key]; }
    setHeader(name, value) { this.headers[keyIn(this.headers, name) ?? name] = value; }
    getProperties() { return this.properties; }
    getProperty(name) { return Object.hasOwn(this.properties, name) ? this.properties[name] : undefined; }
    setProperty(name, value) { this.properties[name] = value; }
  }

  // This run's way to its trace. With no trace, what a script prints is not even turned into text.
  let print;

  function show(value) {
    if (typeof value !== "object" || value instanceof Error) return String(value);
    try {
      return toJson(value);
    } catch {
      return "[an object that holds itself]";
    }
  }

  const log = (...values) => print?.(values.map(show).join(" ").toWellFormed());

  function lookup(map, key, ...fallback) {
    let found;
    try {
      found = library.find(String(map), String(key).toWellFormed());
    } catch (error) {
      throw new PermanentError(error.message);
    }
    if (found != null && key != null) return JSON.parse(found);
    if (fallback.length > 0) return fallback[0];
    throw new PermanentError(`value map ${map} lacks the key; add it, or give lookup a default`);
  }

  // The modules that this run has asked for.
  let loaded;

  function require(path) {
    const file = String(path).replace(/^\.\//, "");
    const name = [file, `${file}.js`].find((it) => Object.hasOwn(library.modules, it));
    if (!name) throw new PermanentError(`there is no module ${file}; name its ConfigMap in script.modules`);
    loaded ??= new Map();
    if (!loaded.has(name)) {
      const module = { exports: {} };
      loaded.set(name, module);
      library.modules[name].call(module.exports, module, module.exports);
    }
    return loaded.get(name).exports;
  }

  Object.assign(globalThis, { lookup, param: parseLong(library.parameters), flow: parse(library.flow) });
  // A bundled library takes `require` for a sign of Node.js.
  if (Object.keys(library.modules).length > 0) globalThis.require = require;
  globalThis.console = { log, debug: log, info: log, warn: log, error: log };
  globalThis.PermanentError = PermanentError;
  globalThis.weirRun = (body, isPlain, isBare, unreadable, printLine) => {
    print = printLine;
    loaded = undefined;
    if (wholes.size > 0) wholes = new Map();
    onlyBody = isBare ? body : undefined;
    plainBody = isPlain ? body : undefined;
    const state = { body, unreadable, json: undefined, parsedAs: undefined, replaced: false, context: undefined };
    const message = new Message(state);
    if (script(message) instanceof Promise) throw new PermanentError("a script cannot wait: async does not work");
    const current = state.json !== undefined || state.replaced ? message.body : body;
    const before = state.context && parseLong(readContext());
    return {
      body: state.replaced || current !== body ? current : null,
      headers: before && changes(before.headers, message.headers, toJson),
      properties: before && changes(before.properties, message.properties, toSpeltJson),
    };
  };

  // A frozen prototype would also forbid `this.name = ...` on what inherits from it.
  for (const prototype of [Object.prototype, Error.prototype]) {
    for (const [key, { value, writable }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      if (!writable) continue;
      Object.defineProperty(prototype, key, {
        get: () => value,
        set(own) { Object.defineProperty(this, key, { value: own, writable: true, enumerable: true, configurable: true }); },
      });
    }
  }

  const seen = new Set();
  const pending = [globalThis, script, Message, LongNumber, [].values(), new Map().keys(), new Set().keys(), function* () {}];
  while (pending.length > 0) {
    const item = pending.pop();
    if (Object(item) !== item || seen.has(item)) continue;
    seen.add(Object.freeze(item));
    pending.push(Object.getPrototypeOf(item));
    for (const key of Reflect.ownKeys(item)) {
      const { value, get, set } = Object.getOwnPropertyDescriptor(item, key);
      pending.push(value, get, set);
    }
  }
})
