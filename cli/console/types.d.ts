// What `weir console` sends.

export interface Step {
  name: string;
  action: string;
  detail: string;
  list: string;
  conditional: boolean;
  remarks: string[];
}

export type Doubt = "NoWorker" | "SilentWorker" | "SilentSource" | "NoOperator" | "Outdated";

export interface Summary {
  name: string;
  ready: boolean | null;
  doubt: Doubt | null;
  degraded: boolean;
  poll: string | null;
  workers: string;
  message: string;
  errors: { step: string; message: string }[];
  notes: string[];
}

export interface Flow extends Summary {
  ordered: boolean;
  synchronous: boolean;
  source: Step;
  steps: Step[];
}

export interface Broker {
  name: string;
  type: string;
  required: number;
  limit: number | null;
  flows: { name: string; connections: number; wanted?: number }[];
}

export interface Overview {
  site: string;
  flows: Flow[];
  brokers: Broker[];
}

export interface Counts {
  done: number;
  failed: number;
}

/** Each second. A step that calls nothing has only its failures counted. */
export interface Rates extends Counts {
  steps: Map<string, { calls: number | undefined; failed: number }>;
}

export interface Counters {
  completed: number;
  discarded: number;
  retried: number;
  failed: number;
  steps: { name: string; calls: number; failures: number }[];
  recent: { at: string; completed: number; failed: number }[];
}

export interface Vitals {
  workers: { name: string; counters: Counters; connections: Record<string, number> }[];
  silent: string[];
  backlog: number | null;
  inProgress: number | null;
  waiting: number | null;
  deadLetters: number | null;
  problems: string[];
}

export interface Report extends Summary {
  live: Vitals;
}

/** Where the queue monitor looks. */
export interface Site {
  flow: string;
  place: "deadLetters" | "waiting";
  noun: string;
  signal: AbortSignal;
  /** The reader has accepted that looking may cost messages. */
  force: boolean;
  reload: () => unknown;
}

export interface Entry {
  id: string;
  handle: string;
  cannot?: string[];
  keys?: Record<string, string>;
  answer?: string;
  place: string;
  state: string;
  attempts: number;
  step: string;
  error: string;
  failedAt?: string;
  due?: string;
  size?: number;
  headers?: Record<string, unknown>;
  body?: string;
  bodyBase64?: string;
}

/** A header that is null is removed. */
export interface Correction {
  body: { text: string } | { base64: string } | null;
  headers: Record<string, string | null>;
}

export interface Sent {
  ids: string[];
  answers: Entry[];
  notes: string[];
  error: string | null;
}

export interface Cause {
  step: string;
  error: string;
  answer?: string;
  handles: string[];
  cannot?: string[];
  count: number;
  first?: string;
  last?: string;
}

export interface Tally {
  total: number | null;
  seen: number;
  matched: number;
  changed: number;
}

export interface Excerpt {
  text: string | null;
  size: number;
  cut: boolean;
}

/** Values are written as JSON. Null is for what was removed. */
export interface Changes {
  headers: Record<string, string | null>;
  properties: Record<string, string | null>;
  body?: Excerpt;
}

export interface TracedStep extends Changes {
  name: string;
  part?: string;
  skipped: boolean;
  lines: string[];
  answer?: { status: number; body: Excerpt };
  error?: string;
}

export interface Trace {
  worker: string;
  id: string;
  attempt: number;
  arrived: Changes;
  steps: TracedStep[];
  leftOut: number;
  outcome: string;
}

export interface Answer {
  entry?: Entry;
  cause?: Cause;
  progress?: Tally;
  tally?: Tally;
  note?: string;
  risk?: string;
  trace?: Trace;
}

export interface Logged {
  flow: string;
  id: string;
  correlationId: string;
  status: string;
  attempts: number;
  step: string | null;
  error: string | null;
  keys: Record<string, string>;
  started: string;
  updated: string;
  nextRetry: string | null;
  worker: string;
}

export interface FailedAttempt {
  attempt: number;
  at: string;
  step: string;
  error: string;
  worker: string;
}

export interface MessageHistory {
  entry: Logged;
  failures: FailedAttempt[];
}

export interface Found {
  rememberedSince: string | null;
  entries: Logged[];
  next: object | null;
  notes: string[];
  problems: string[];
}

/** Fills the page, and returns what to call whenever there is news. The signal ends with the visit. */
export type View = (page: HTMLElement, signal: AbortSignal, path: string[], query: URLSearchParams) => () => void;
