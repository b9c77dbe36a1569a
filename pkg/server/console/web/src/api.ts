// Requests to the API, as the session's user.
import { signal } from "@preact/signals";
import { away, expire, keyHeader } from "./session";

export class ApiError extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

let skew = 0;

/** The time by the server's clock, which on a device may be far from the browser's. */
export const serverTime = () => Date.now() + skew;

/** Rises when the server is back, as streams from before may hang on a dead connection. */
export const returns = signal(0);

let lastAnswer = 0;
let unauthorizedSince: number | undefined;

export interface Options {
  method?: string;
  body?: unknown;
  accept?: string;
  contentType?: string;
  signal?: AbortSignal;
}

export async function call(path: string, { method = "GET", body, accept, contentType, signal }: Options = {}): Promise<Response> {
  const key = keyHeader();
  const headers = { ...key, Accept: accept ?? "application/json, */*", "Content-Type": contentType ?? "application/json" };
  let answer: Response;
  try {
    // A redirect would take the key along.
    answer = await fetch(`/console/call${path}`, { method, headers, body: JSON.stringify(body), signal, redirect: "error" });
  } catch (error) {
    if (signal?.aborted && signal.reason?.name !== "TimeoutError") throw error;
    // One path may hang, such as that of an aggregated API, on a server that answers the rest.
    if (signal?.aborted && performance.now() - lastAnswer < 10_000) throw new ApiError(504, "The server takes too long to answer this.");
    away.value = true;
    throw new ApiError(0, "The server does not answer.");
  }
  lastAnswer = performance.now();
  if (away.peek()) {
    away.value = false;
    returns.value++;
  }
  const offset = Date.parse(answer.headers.get("Date") ?? "") - Date.now();
  skew = Math.abs(offset) > 3000 ? offset : 0;
  unauthorizedSince = answer.status === 401 ? (unauthorizedSince ?? performance.now()) : undefined;
  if (answer.ok) return answer;

  const text = (await answer.text()).trim();
  const status = parseStatus(text);
  // The API itself may refuse a good token for a moment while it starts. The console's own refusal is final.
  const ended = unauthorizedSince !== undefined && (!status || performance.now() - unauthorizedSince > 8000);
  if (ended && JSON.stringify(key) === JSON.stringify(keyHeader())) {
    unauthorizedSince = undefined;
    expire();
  }
  throw new ApiError(answer.status, status?.message ?? (text || `The server answered ${answer.status}.`));
}

function parseStatus(text: string): { message?: string } | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export const json = async <T>(path: string, options?: Options): Promise<T> => (await call(path, options)).json();

export function warningsOf(answer: Response): string[] {
  const quoted = (answer.headers.get("Warning") ?? "").matchAll(/299 - "((?:[^"\\]|\\.)*)"/g);
  return [...quoted].map((match) => (match[1] ?? "").replace(/\\(.)/g, "$1"));
}

/** Yields the lines of a stream in the batches in which they arrive. */
export async function* linesOf(answer: Response): AsyncGenerator<string[]> {
  const reader = (answer.body ?? new Blob().stream()).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = read.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield lines;
  }
  if (rest) yield [rest];
}

export function sleep(ms: number, signal: AbortSignal) {
  return new Promise<void>((resolve) => {
    const done = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", done);
      resolve();
    };
    const timer = setTimeout(done, ms);
    signal.addEventListener("abort", done);
  });
}

export const asError = (error: unknown) => (error instanceof ApiError ? error : new ApiError(0, "The connection to the server broke."));

/** Adds the parameters that have a value. */
export function withQuery(path: string, parameters: Record<string, string | number | boolean | undefined>) {
  const given = Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return path && given.length ? `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams(given)}` : path;
}
