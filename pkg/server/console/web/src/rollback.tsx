// Takes a Deployment back to one of its earlier revisions.
import { useState } from "preact/hooks";
import { withQuery } from "./api";
import { Change, type DialogOf, restartedAt, useMay } from "./changes";
import { Action, Dialog } from "./dialog";
import { apiPath, deployments, replicaSets, selectorOf } from "./kinds";
import { usePoll } from "./live";
import type { KubeObject, Workload } from "./types";
import { Loaded, When } from "./ui";

const revisionOf = (o: KubeObject) => Number(o.metadata.annotations?.["deployment.kubernetes.io/revision"] ?? 0);
const imagesOf = (w: Workload) => w.spec.template?.spec.containers.map((c) => c.image).join(", ");

function templateOf(w: Workload) {
  const template = structuredClone(w.spec.template);
  delete template?.metadata?.labels?.["pod-template-hash"];
  return template;
}

/** Is the same for revisions that only a restart tells apart. */
function essenceOf(w: Workload) {
  const template = templateOf(w);
  delete template?.metadata?.annotations?.[restartedAt];
  return JSON.stringify([template?.metadata?.labels, template?.metadata?.annotations ?? {}, template?.spec]);
}

/** The newest come first. Whoever has tried a restart first must not be led back to the same fault. */
function earlierVersions(deployment: Workload, sets: Workload[]) {
  const seen = new Set([essenceOf(deployment)]);
  return sets
    .filter((set) => set.metadata.ownerReferences?.some((owner) => owner.uid === deployment.metadata.uid))
    .sort((a, b) => revisionOf(b) - revisionOf(a))
    .filter((set) => !seen.has(essenceOf(set)) && seen.add(essenceOf(set)));
}

function Choice({ target, close, sets }: DialogOf<Workload> & { sets: Workload[] }) {
  // The choices must not move under the user's finger.
  const [versions] = useState(() => earlierVersions(target.object, sets));
  const [chosen, choose] = useState(versions[0]);
  const { name } = target.object.metadata;
  const dialog = { close, title: `Roll ${name} back?`, verb: "Roll back" };
  if (!chosen) {
    return (
      <Dialog {...dialog} disabled run={async () => ""}>
        <p>No earlier version has been kept that differs from this one.</p>
      </Dialog>
    );
  }
  const body = [{ op: "replace", path: "/spec/template", value: templateOf(chosen) }];
  const request = { method: "PATCH", contentType: "application/json-patch+json", body };
  return (
    <Change {...{ target, request }} {...dialog} done={`Rolling ${name} back.`}>
      <fieldset>
        <legend>Its pods are replaced by those of:</legend>
        {versions.map((set) => (
          <label key={set.metadata.uid} class="toggle">
            <input type="radio" name="revision" checked={set === chosen} onChange={() => choose(set)} />
            <span>
              Revision {revisionOf(set)}, made <When time={set.metadata.creationTimestamp} />
              <br />
              <code>{imagesOf(set)}</code>
            </span>
          </label>
        ))}
      </fieldset>
    </Change>
  );
}

function Revisions({ target, close }: DialogOf<Workload>) {
  const { metadata } = target.object;
  const path = withQuery(apiPath(replicaSets, metadata.namespace), { labelSelector: selectorOf(target.object) });
  const sets = usePoll<{ items: Workload[] }>(path, 60);
  return sets.data ? (
    <Choice {...{ target, close }} sets={sets.data.items} />
  ) : (
    <Dialog close={close} title={`Roll ${metadata.name} back?`} verb="Roll back" disabled run={async () => ""}>
      <Loaded live={sets}>{() => null}</Loaded>
    </Dialog>
  );
}

export function RollBack({ object }: { object: Workload }) {
  const target = { kind: deployments, object };
  return (
    <Action label="Roll back" allowed={useMay("patch", target) && revisionOf(object) > 1}>
      {(close) => <Revisions {...{ target, close }} />}
    </Action>
  );
}
