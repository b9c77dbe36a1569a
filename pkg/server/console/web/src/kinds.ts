// Kinds, and the paths of their objects in the API and in the console.
import { useMemo } from "preact/hooks";
import { type Live, usePoll } from "./live";
import type { Declared, Reference, Workload } from "./types";

export interface Kind {
  /** Has the form Deployment.apps. */
  id: string;
  name: string;
  group: string;
  version: string;
  resource: string;
  namespaced: boolean;
}

export const kindID = (name: string, group?: string) => (group ? `${name}.${group}` : name);
export const groupOf = (apiVersion = "") => (apiVersion.includes("/") ? apiVersion.split("/")[0] : "");
export const referenceTo = (o: Declared): Reference => ({ kind: kindID(o.kind, o.group), namespace: o.namespace, name: o.name });

function builtIn(name: string, group: string, resource = `${name.toLowerCase()}s`, namespaced = true): Kind {
  return { id: kindID(name, group), name, group, version: "v1", resource, namespaced };
}

export const pods = builtIn("Pod", "");
export const events = builtIn("Event", "");
export const services = builtIn("Service", "");
export const nodes = builtIn("Node", "", "nodes", false);
export const namespaces = builtIn("Namespace", "", "namespaces", false);
export const ingresses = builtIn("Ingress", "networking.k8s.io", "ingresses");
export const deployments = builtIn("Deployment", "apps");
export const replicaSets = builtIn("ReplicaSet", "apps");
export const statefulSets = builtIn("StatefulSet", "apps");
export const daemonSets = builtIn("DaemonSet", "apps");
export const jobs = builtIn("Job", "batch");
export const cronJobs = builtIn("CronJob", "batch");
export const workloadKinds = [deployments, statefulSets, daemonSets, replicaSets, jobs, cronJobs];

export function apiPath(kind: Kind, namespace?: string, name?: string) {
  const root = kind.group ? `/apis/${kind.group}/${kind.version}` : `/api/${kind.version}`;
  const scope = kind.namespaced && namespace ? `/namespaces/${encodeURIComponent(namespace)}` : "";
  return `${root}${scope}/${kind.resource}${name ? `/${encodeURIComponent(name)}` : ""}`;
}

export const selectorOf = (w: Workload) =>
  Object.entries(w.spec.selector?.matchLabels ?? {})
    .map((label) => label.join("="))
    .join(",");

export const pageOf = ({ kind, namespace, name }: Reference) =>
  `/objects/${[kind, namespace || "-", name].map(encodeURIComponent).join("/")}`;

interface Discovery {
  items: {
    metadata: { name?: string };
    versions?: { version: string; resources?: { resource: string; scope: string; verbs: string[]; responseKind?: { kind: string } }[] }[];
  }[];
}

const aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/** Every kind that can be listed, in its preferred version. */
export function useKinds(wanted = true): Live<Kind[]> {
  const core = usePoll<Discovery>(wanted ? "/api" : "", 300, aggregated);
  const others = usePoll<Discovery>(wanted ? "/apis" : "", 15, aggregated);
  const data = useMemo(() => {
    if (!core.data || !others.data) return undefined;
    const all = new Map<string, Kind>();
    for (const { metadata, versions = [] } of [...core.data.items, ...others.data.items]) {
      for (const { version, resources = [] } of versions) {
        for (const { resource, scope, verbs, responseKind } of resources) {
          const [name, group] = [responseKind?.kind ?? "", metadata.name ?? ""];
          const id = kindID(name, group);
          if (verbs.includes("list") && !all.has(id))
            all.set(id, { id, name, group, version, resource, namespaced: scope === "Namespaced" });
        }
      }
    }
    return [...all.values()];
  }, [core.data, others.data]);
  return { data, error: core.error ?? others.error };
}

/** The data is null if the server has no such kind. */
export function useKind(id: string): Live<Kind | null> {
  const known = [pods, nodes, services, ingresses, ...workloadKinds].find((kind) => kind.id === id);
  const { data, error } = useKinds(!known);
  return known ? { data: known } : { data: data && (data.find((kind) => kind.id === id) ?? null), error };
}
