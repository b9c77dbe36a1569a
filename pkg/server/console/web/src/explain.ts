// Says in plain words how a pod or a workload is, and what to do if it is unwell.
import { count } from "./format";
import type { ContainerState, ContainerStatus, KubeObject, Node, Pod, Workload } from "./types";

export type Tone = "bad" | "wait" | "good" | "idle";

/** The worst comes first. */
export const tones: Tone[] = ["bad", "wait", "good", "idle"];

export interface Verdict {
  tone: Tone;
  label: string;
  why?: string;
}

const condition = (o: KubeObject, type: string) => o.status?.conditions?.find((c) => c.type === type);

export const containersOf = (pod: Pod) => [...(pod.status.initContainerStatuses ?? []), ...(pod.status.containerStatuses ?? [])];
export const restartsOf = (pod: Pod) => containersOf(pod).reduce((sum, c) => sum + c.restartCount, 0);

function explainEnd(name: string, end: NonNullable<ContainerState["terminated"]>, again: boolean): Verdict {
  if (end.reason === "OOMKilled") {
    const why = `The container ${name} was killed for lack of memory. Raise its memory limit, or run less on the node.`;
    return { tone: "bad", label: "Out of memory", why };
  }
  if (end.reason === "StartError") return { tone: "bad", label: "Cannot start", why: `The container ${name} cannot start: ${end.message}` };
  const how = `The container ${name} ${again ? "keeps exiting" : "exited"} with code ${end.exitCode}.`;
  return { tone: "bad", label: again ? "Crashing" : "Failed", why: `${how} Its log should say why.` };
}

/** Is undefined unless the container has a fault of its own. */
export function explainContainer({ name, image, state = {}, lastState = {}, restartCount }: ContainerStatus): Verdict | undefined {
  const { reason = "", message = "" } = state.waiting ?? {};
  if (/^(ErrImage|ImagePull|InvalidImage)/.test(reason)) {
    const why = `The node cannot get the image ${image}. Check its name and the registry or, offline, import the image.`;
    return { tone: "bad", label: "No image", why };
  }
  if (/Container(Config)?Error$/.test(reason)) {
    return { tone: "bad", label: "Cannot start", why: `The container ${name} cannot start: ${message}.` };
  }
  if (reason === "CrashLoopBackOff") return explainEnd(name, lastState.terminated ?? { exitCode: 1 }, true);
  if (state.terminated?.exitCode) return explainEnd(name, state.terminated, restartCount > 0);
  return undefined;
}

export function explainPod(pod: Pod): Verdict {
  const { phase, reason, message, initContainerStatuses = [], containerStatuses = [] } = pod.status;
  if (pod.metadata.deletionTimestamp) {
    return { tone: "wait", label: "Stopping", why: "It has been deleted, and waits for its node to stop it." };
  }
  if (phase === "Succeeded") return { tone: "idle", label: "Completed" };
  if (phase === "Failed" && message) return { tone: "bad", label: reason === "Evicted" ? "Evicted" : "Failed", why: message };
  const fault = containersOf(pod).map(explainContainer).find(Boolean);
  if (fault) return fault;
  if (phase === "Failed") return { tone: "bad", label: "Failed", why: "It has ended, and is not started again." };
  if (!pod.spec.nodeName) {
    const scheduled = condition(pod, "PodScheduled");
    const cause = scheduled?.message?.split(/ (?:preemption|no new claims)/)[0];
    if (scheduled?.reason === "SchedulingGated") return { tone: "wait", label: "Held", why: "A scheduling gate holds it back." };
    if (cause) return { tone: "bad", label: "No node fits", why: `No node can take it. ${cause}` };
    return { tone: "wait", label: "Pending", why: "It waits to be given a node." };
  }
  if (condition(pod, "Ready")?.status === "True") return { tone: "good", label: "Running" };
  const preparing = condition(pod, "Initialized")?.status === "False" && initContainerStatuses.find((c) => c.state?.running && !c.ready);
  if (preparing) return { tone: "wait", label: "Preparing", why: `It waits for its init container ${preparing.name} to finish.` };
  if (phase === "Pending") return { tone: "wait", label: "Starting", why: "It waits for an image, a volume or its network." };
  const unready = containerStatuses.find((c) => !c.ready);
  const why = unready
    ? `The container ${unready.name} does not pass its readiness check, so it gets no traffic.`
    : `Its node ${pod.spec.nodeName} does not answer, or a readiness gate holds it back.`;
  return { tone: "wait", label: "Not ready", why };
}

export function explainWorkload(kind: string, w: Workload, pods: Pod[]): Verdict {
  // An evicted pod stays listed long after another has taken its place.
  const current = pods.filter((pod) => !pod.metadata.deletionTimestamp && (kind === "Job" || pod.status.phase !== "Failed"));
  const verdicts = current.map(explainPod);
  const worst = verdicts.find((v) => v.tone === "bad") ?? verdicts.find((v) => v.tone === "wait");
  if (w.spec.suspend) return { tone: "idle", label: "Suspended" };
  if (kind === "CronJob") return { tone: "idle", label: "Scheduled" };
  if (kind === "Job") {
    const failed = condition(w, "Failed");
    if (condition(w, "Complete")?.status === "True") return { tone: "idle", label: "Completed" };
    if (failed?.status === "True") return { tone: "bad", label: "Failed", why: worst?.why ?? failed.message };
    return worst ?? { tone: "good", label: "Running" };
  }
  const wanted = w.status?.desiredNumberScheduled ?? w.spec.replicas ?? 0;
  const ready = w.status?.numberReady ?? w.status?.readyReplicas ?? 0;
  const label = `${ready} of ${wanted} ready`;
  const refused = condition(w, "ReplicaFailure");
  if (wanted === 0) return { tone: "idle", label: kind === "DaemonSet" ? "On no node" : "Scaled to 0" };
  if (refused?.status === "True") return { tone: "bad", label, why: `Its pods are refused: ${refused.message}` };
  // A failing rollout leaves the old pods ready.
  if (worst?.tone === "bad") return { ...worst, label: ready < wanted ? label : worst.label };
  return ready < wanted
    ? { tone: "wait", label, why: worst?.why ?? `It waits for ${count(wanted - ready, "pod")}.` }
    : { tone: "good", label };
}

export function explainNode(node: Node): Verdict {
  const ready = condition(node, "Ready");
  const pressure = node.status.conditions?.find((c) => c.type.endsWith("Pressure") && c.status === "True");
  if (ready?.status !== "True") return { tone: "bad", label: "Not ready", why: ready?.message };
  if (pressure) return { tone: "bad", label: pressure.type.replace("Pressure", " pressure"), why: pressure.message };
  return node.spec.unschedulable ? { tone: "wait", label: "Cordoned", why: "It takes no new pods." } : { tone: "good", label: "Ready" };
}

/** Names a pod's workload as Kind/namespace/name. A Deployment's is known by its ReplicaSet's name, which saves listing those. */
export function ownerOf({ metadata }: KubeObject): string | undefined {
  const owner = metadata.ownerReferences?.find((o) => o.controller);
  const suffix = `-${metadata.labels?.["pod-template-hash"]}`;
  if (owner?.kind === "ReplicaSet" && owner.name.endsWith(suffix)) {
    return `Deployment/${metadata.namespace}/${owner.name.slice(0, -suffix.length)}`;
  }
  return owner && `${owner.kind}/${metadata.namespace}/${owner.name}`;
}
