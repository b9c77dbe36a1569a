// What the console does to workloads and pods.
import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { call, type Options, serverTime, warningsOf, withQuery } from "./api";
import { Action, Dialog } from "./dialog";
import { count } from "./format";
import { apiPath, daemonSets, deployments, type Kind, pods, statefulSets } from "./kinds";
import { useCan } from "./live";
import type { KubeObject, Workload } from "./types";
import { Notice, Prose } from "./ui";

export const pausedLabel = "lite.internal/paused";
export const restartedAt = "kubectl.kubernetes.io/restartedAt";

interface Target<T = KubeObject> {
  kind: Kind;
  object: T;
}

const pathOf = ({ kind, object }: Target) => apiPath(kind, object.metadata.namespace, object.metadata.name);
const merge = (body: object): Options => ({ method: "PATCH", contentType: "application/merge-patch+json", body });
const setPause = (target: Target, value: string | null) => call(pathOf(target), merge({ metadata: { labels: { [pausedLabel]: value } } }));

export function useMay(verb: string, { kind, object }: Target, subresource?: string) {
  const { namespace, name } = object.metadata;
  return useCan({ verb, group: kind.group, resource: kind.resource, subresource, namespace, name });
}

interface ChangeProps {
  target: Target;
  title: string;
  verb: string;
  done: string;
  danger?: boolean;
  subresource?: string;
  request: Options;
  close: () => void;
  children: ComponentChildren;
}

/** Tries the change as a dry run first, for the server to say whether a manifest would undo it. */
export function Change({ target, subresource, request, done, children, ...dialog }: ChangeProps) {
  const path = pathOf(target) + (subresource ? `/${subresource}` : "");
  const asked = JSON.stringify(request);
  const [trial, setTrial] = useState<{ asked?: string; warnings: string[] }>({ warnings: [] });
  const [pause, setPauseFirst] = useState(false);
  const mayPause = useMay("patch", target);
  useEffect(() => {
    const controller = new AbortController();
    const options: Options = JSON.parse(asked);
    // A deletion that has a body takes its options only from there.
    if (options.method === "DELETE") options.body = { ...(options.body as object), dryRun: ["All"] };
    call(withQuery(path, { dryRun: "All" }), { ...options, signal: controller.signal })
      .then(warningsOf, () => []) // the real attempt shows the error
      .then((warnings) => controller.signal.aborted || setTrial({ asked, warnings }));
    return () => controller.abort();
  }, [path, asked]);
  const undoing = /: edit that file, or first pause.*/;
  const undone = trial.warnings.some((warning) => undoing.test(warning));
  const run = async () => {
    if (undone && pause) await setPause(target, "1h");
    await call(path, request);
    return undone && !pause ? `${done} Its file will put it back.` : done;
  };
  return (
    <Dialog {...dialog} run={run} disabled={trial.asked !== asked}>
      {children}
      <div aria-live="polite" class="stack">
        {trial.warnings.map((warning) => (
          <Notice key={warning} tone="wait">
            <Prose text={warning.replace(undoing, ". To make it last, edit that file.")} />
          </Notice>
        ))}
      </div>
      {undone && mayPause && (
        <label class="toggle">
          <input type="checkbox" checked={pause} onChange={(e) => setPauseFirst(e.currentTarget.checked)} />
          Keep the change for an hour, by pausing the file for this object
        </label>
      )}
    </Dialog>
  );
}

export type DialogOf<T> = { target: Target<T>; close: () => void };

function Restart({ target, close }: DialogOf<Workload>) {
  const [now] = useState(() => new Date(serverTime()).toISOString());
  const { metadata, spec } = target.object;
  const { name } = metadata;
  const request = merge({ spec: { template: { metadata: { annotations: { [restartedAt]: now } } } } });
  return (
    <Change {...{ target, close, request }} title={`Restart ${name}?`} verb="Restart" done={`Restarting ${name}.`}>
      <p>Its pods are replaced by new ones. What they hold outside their volumes is lost.</p>
      {spec.paused && <Notice tone="wait">Its rollouts are paused, so that waits until they are resumed. Delete its pods instead.</Notice>}
      {spec.updateStrategy?.type === "OnDelete" && <Notice tone="wait">It replaces only pods that are deleted, so delete them too.</Notice>}
    </Change>
  );
}

function Scale({ target, close }: DialogOf<Workload>) {
  const { metadata, spec } = target.object;
  const [text, setText] = useState(String(spec.replicas ?? 1));
  const replicas = Number(text);
  const [request, done] = [merge({ spec: { replicas } }), `Scaled ${metadata.name} to ${count(replicas, "pod")}.`];
  const stops = text !== "" && replicas === 0;
  return (
    <Change {...{ target, close, request, done }} subresource="scale" title={`Scale ${metadata.name}`} verb="Scale" danger={stops}>
      <label class="field">
        Pods (now {spec.replicas})
        <input type="number" inputMode="numeric" min={0} step={1} required value={text} onInput={(e) => setText(e.currentTarget.value)} />
      </label>
      {stops && <p>With no pods, it stops serving until you scale it up again.</p>}
    </Change>
  );
}

export function WorkloadActions(target: Target<Workload>) {
  const [mayPatch, mayScale] = [useMay("patch", target), useMay("patch", target, "scale")];
  const is = (...kinds: Kind[]) => kinds.some((kind) => kind.id === target.kind.id);
  return (
    <>
      <Action label="Restart" allowed={mayPatch && is(deployments, statefulSets, daemonSets)}>
        {(close) => <Restart {...{ target, close }} />}
      </Action>
      <Action label="Scale" allowed={mayScale && is(deployments, statefulSets)}>
        {(close) => <Scale {...{ target, close }} />}
      </Action>
    </>
  );
}

export function DeletePod({ object }: { object: KubeObject }) {
  const target = { kind: pods, object };
  const { name, uid, ownerReferences } = object.metadata;
  const owner = ownerReferences?.find((o) => o.controller);
  const request = { method: "DELETE", body: { preconditions: { uid } } };
  return (
    <Action label="Delete" allowed={useMay("delete", target)}>
      {(close) => (
        <Change {...{ target, close, request }} title={`Delete ${name}?`} verb="Delete" done={`Deleted ${name}.`} danger>
          <p>Its logs go with it. {owner ? `Its ${owner.kind} starts another if it needs one.` : "No workload owns it, or replaces it."}</p>
        </Change>
      )}
    </Action>
  );
}

export function Resume(target: Target) {
  const { name } = target.object.metadata;
  const run = () => setPause(target, null).then(() => `${name} follows its file again.`);
  return (
    <Action label="Resume" allowed={useMay("patch", target)}>
      {(close) => (
        <Dialog title={`Resume ${name}?`} verb="Resume" {...{ run, close }}>
          <p>lite applies its file again, which undoes the changes that were made meanwhile.</p>
        </Dialog>
      )}
    </Action>
  );
}
