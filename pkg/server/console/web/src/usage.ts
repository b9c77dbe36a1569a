// The last hour of the site's use of memory, CPU and disk. Only this tab keeps it, so the server has nothing to hold.
import { signal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { quantity } from "./format";
import { type Live, usePoll } from "./live";
import type { NodeMetrics, Status } from "./types";

export const hour = 3_600_000;

export interface Sample {
  time: number;
  /** Of all nodes, in cores and bytes. */
  cpu?: number;
  memory?: number;
  /** The memory of lite itself. */
  own?: number;
  disk?: number;
}

const storageKey = "lite-console-samples";

export const samples = signal<Sample[]>(JSON.parse((navigator.cookieEnabled && sessionStorage.getItem(storageKey)) || "[]"));

/** Samples whenever the status is read, whichever view is open. */
export function useSampling({ data: status, error }: Live<Status>): NodeMetrics[] {
  const metrics = usePoll<{ items: NodeMetrics[] }>("/apis/metrics.k8s.io/v1beta1/nodes", 10);
  const items = metrics.error ? undefined : metrics.data?.items;
  useEffect(() => {
    if (!status || error) return;
    const sum = (of: "cpu" | "memory") => (items?.length ? items.reduce((total, node) => total + quantity(node.usage[of]), 0) : undefined);
    const disk = status.disk && status.disk.sizeBytes - status.disk.freeBytes;
    const time = Date.now();
    const kept = samples.peek().filter((old) => old.time > time - hour && old.time < time - 2000);
    samples.value = [...kept, { time, cpu: sum("cpu"), memory: sum("memory"), own: status.memory?.usedBytes, disk }];
    sessionStorage.setItem(storageKey, JSON.stringify(samples.peek()));
  }, [status, error, items]);
  return items ?? [];
}
