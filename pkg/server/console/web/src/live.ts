// Hooks that keep what the page shows current, and that go on trying through any failure.
import { signal } from "@preact/signals";
import { useEffect, useState } from "preact/hooks";
import { ApiError, asError, call, json, linesOf, returns, sleep, withQuery } from "./api";
import { session } from "./session";
import type { Column, KubeObject, Row } from "./types";

/** With neither field, it is loading. With both, the data is the last that was known. */
export interface Live<T> {
  data?: T;
  error?: ApiError;
}

const refreshes = signal(0);

/** Has every poll ask again now, as after a change. */
export const refresh = () => refreshes.value++;
document.addEventListener("visibilitychange", () => document.hidden || refresh());

type Task<T> = (show: (data: T) => void, signal: AbortSignal) => Promise<void>;

/** Repeats a task for as long as the key stays the same. An empty key asks for nothing, and a new round starts the task afresh. */
export function useLive<T>(key: string, round: number, task: Task<T>): Live<T> {
  const [state, setState] = useState<Live<T> & { key?: string }>({});
  // biome-ignore lint/correctness/useExhaustiveDependencies: the key stands for the task
  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    const repeat = async () => {
      while (key && !signal.aborted) {
        try {
          await task((data) => signal.aborted || setState({ key, data }), signal);
        } catch (thrown) {
          if (signal.aborted) return;
          const error = asError(thrown);
          const final = [403, 404].includes(error.code);
          setState((before) => ({ key, error, data: before.key === key && !final ? before.data : undefined }));
          await sleep(document.hidden ? 30_000 : final ? 5000 : 2000, signal);
        }
      }
    };
    repeat();
    return () => controller.abort();
  }, [key, round]);
  return state.key === key ? state : {};
}

/** Gives up after a while, so that a network which has gone silent counts as away. */
async function soon<T>(path: string, accept: string | undefined, outer: AbortSignal) {
  const controller = new AbortController();
  const stop = () => controller.abort();
  const timer = setTimeout(() => controller.abort(new DOMException("", "TimeoutError")), 15_000);
  outer.addEventListener("abort", stop);
  try {
    return await json<T>(path, { accept, signal: controller.signal });
  } finally {
    clearTimeout(timer);
    outer.removeEventListener("abort", stop);
  }
}

export function usePoll<T>(path: string, seconds: number, accept?: string): Live<T> {
  return useLive<T>(path, refreshes.value + returns.value, async (show, signal) => {
    show(await soon<T>(path, accept, signal));
    await sleep(document.hidden ? 60_000 : seconds * 1000, signal);
  });
}

/** Calls back at most a few times a second, however much happens. */
export function throttled(callback: () => void) {
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    setTimeout(() => {
      waiting = false;
      callback();
    }, 200);
  };
}

interface Page<T> {
  metadata: { resourceVersion?: string; continue?: string };
  items?: T[];
  columnDefinitions?: Column[] | null;
  rows?: { cells: unknown[]; object: KubeObject }[] | null;
}

const asTable = "application/json;as=Table;v=v1;g=meta.k8s.io";

// Without HTTP/2, a browser has six connections, and watches would take them all.
const [navigation] = performance.getEntriesByType("navigation") as PerformanceNavigationTiming[];
const canWatch = !navigation?.nextHopProtocol.startsWith("http/1");

/** Lists in pages, and then watches until the server ends the watch. */
async function follow<T extends KubeObject>(
  path: string,
  table: boolean,
  show: (items: T[], columns: Column[]) => void,
  signal: AbortSignal,
) {
  const accept = table ? asTable : undefined;
  const items = new Map<string, T>();
  const rowsOf = (page: Page<T>) => (page.rows ?? []).map(({ cells, object }) => ({ cells, metadata: object.metadata }) as unknown as T);
  const put = (item: T, deleted = false) => {
    const key = `${item.metadata.namespace} ${item.metadata.name}`;
    item.metadata.managedFields = undefined;
    deleted ? items.delete(key) : items.set(key, item);
  };
  let page: Page<T> | undefined;
  let columns: Column[] = [];
  do {
    page = await json<Page<T>>(withQuery(path, { limit: 500, continue: page?.metadata.continue }), { accept, signal });
    columns = page.columnDefinitions ?? columns;
    for (const item of page.items ?? rowsOf(page)) put(item);
  } while (page.metadata.continue);
  const publish = () => show([...items.values()], columns);
  publish();

  if (canWatch && page.metadata.resourceVersion) {
    try {
      const watch = await call(withQuery(path, { watch: true, resourceVersion: page.metadata.resourceVersion }), { accept, signal });
      const changed = throttled(publish);
      for await (const lines of linesOf(watch)) {
        for (const line of lines) {
          const { type, object }: { type: string; object: T & Page<T> } = JSON.parse(line);
          if (type !== "ERROR") for (const item of table ? rowsOf(object) : [object]) put(item, type === "DELETED");
        }
        changed();
      }
      return sleep(1000, signal);
    } catch (error) {
      // This user or this kind has only lists.
      if (!(error instanceof ApiError && [403, 405, 406].includes(error.code))) throw error;
    }
  }
  await sleep(document.hidden ? 60_000 : 5000, signal);
}

export function useList<T extends KubeObject>(path: string): Live<T[]> {
  return useLive<T[]>(path, returns.value, (show, signal) => follow<T>(path, false, show, signal));
}

export function useTable(path: string): Live<{ rows: Row[]; columns: Column[] }> {
  return useLive(path, returns.value, (show, signal) => follow<Row>(path, true, (rows, columns) => show({ rows, columns }), signal));
}

export type Access =
  | { verb: string; path: string }
  | { verb: string; group: string; resource: string; subresource?: string; namespace?: string; name?: string };

/** Asks the API whether the user may do something. Until it answers, the user may not, and a viewer never may. */
export function useCan(access: Access | undefined): boolean {
  const now = session.value;
  const asks = access && !(now.state === "in" && now.readOnly);
  const spec = !asks ? undefined : "path" in access ? { nonResourceAttributes: access } : { resourceAttributes: access };
  const { data } = useLive<boolean>(JSON.stringify(spec) ?? "", 0, async (show, signal) => {
    const options = { method: "POST", body: { spec }, signal };
    const review = await json<{ status: { allowed: boolean } }>("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", options);
    show(review.status.allowed);
    await sleep(30_000, signal);
  });
  return data ?? false;
}
