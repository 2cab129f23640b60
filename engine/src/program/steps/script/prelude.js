// Builds the `message` that a script sees, then freezes all that is global, so that no run leaves a trace for the next.
(function (script, readContext) {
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

  JSON.parse = (text, reviver) => {
    if (text === plainBody || !/[\d.]{16}/.test(text)) return parse(text, reviver);
    return parse(text, function (key, value, context) {
      const changed = typeof value === "number" && significant(context.source) !== significant(String(value));
      const kept = changed ? new LongNumber(context.source) : value;
      return reviver ? reviver.call(this, key, kept, context) : kept;
    });
  };

  function toJson(value) {
    try {
      return stringify(value);
    } catch {
      // Several times slower, so only for what has a BigInt.
      return stringify(value, (_, item) => (typeof item === "bigint" ? rawJSON(String(item)) : item));
    }
  }

  const keyIn = (object, name) =>
    Object.hasOwn(object, name) ? name : Object.keys(object).find((key) => key.toLowerCase() === name.toLowerCase());

  function changes(before, after) {
    const changed = Object.create(null);
    for (const name of Object.keys({ ...before, ...after })) {
      if (before[name] !== after[name] && toJson(before[name]) !== toJson(after[name])) changed[name] = after[name] ?? null;
    }
    return toJson(changed);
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
        state.parsedAs ??= current === state.body ? current : toJson(JSON.parse(state.body));
        if (current !== state.parsedAs) return current;
      }
      if (state.body == null) throw new PermanentError(`the body ${state.unreadable}`);
      return state.body;
    }

    set body(value) {
      const state = this.#state;
      state.body = typeof value === "string" ? value : value == null ? "" : toJson(value);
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

    set json(value) { this.body = toJson(value); }

    getBody() { return this.body; }
    setBody(value) { this.body = value; }
    getHeaders() { return this.headers; }
    getHeader(name) { const key = keyIn(this.headers, name); return key && this.headers[key]; }
    setHeader(name, value) { this.headers[keyIn(this.headers, name) ?? name] = value; }
    getProperties() { return this.properties; }
    getProperty(name) { return Object.hasOwn(this.properties, name) ? this.properties[name] : undefined; }
    setProperty(name, value) { this.properties[name] = value; }
  }

  globalThis.PermanentError = PermanentError;
  globalThis.weirRun = (body, isPlain, unreadable) => {
    plainBody = isPlain ? body : undefined;
    const state = { body, unreadable, json: undefined, parsedAs: undefined, replaced: false, context: undefined };
    const message = new Message(state);
    if (script(message) instanceof Promise) throw new PermanentError("a script cannot wait: async does not work");
    const current = state.json !== undefined || state.replaced ? message.body : body;
    const before = state.context && JSON.parse(readContext());
    return {
      body: state.replaced || current !== body ? current : null,
      headers: before && changes(before.headers, message.headers),
      properties: before && changes(before.properties, message.properties),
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
