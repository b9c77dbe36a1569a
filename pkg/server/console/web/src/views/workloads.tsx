import { useMemo } from "preact/hooks";
import { explainPod, explainWorkload, ownerOf, tones, type Verdict } from "../explain";
import { compare, count, matches } from "../format";
import { cronJobs, daemonSets, deployments, jobs, type Kind, pageOf, pods, statefulSets } from "../kinds";
import { useList } from "../live";
import type { Metadata, Pod, Workload } from "../types";
import { Card, Empty, Item, List, Loaded, listPath, Notice, Page, Search, Toggle, useFirst, useNamespace, useQuery } from "../ui";

interface Entry {
  kind: Kind;
  metadata: Metadata;
  verdict: Verdict;
  pods: Pod[];
  detail?: string;
}

const imagesOf = (spec?: Pod["spec"]) => spec?.containers.map((c) => c.image).join(", ");

const podEntry = (pod: Pod): Entry => ({
  kind: pods,
  metadata: pod.metadata,
  verdict: explainPod(pod),
  pods: [],
  detail: imagesOf(pod.spec),
});

/** One entry for each workload, and for each pod that has none. */
function entriesOf(all: Pod[], lists: [Kind, Workload[]][]): Entry[] {
  const byOwner = new Map<string | undefined, Pod[]>();
  for (const pod of all) {
    const owner = ownerOf(pod);
    byOwner.get(owner)?.push(pod) ?? byOwner.set(owner, [pod]);
  }
  const entries = lists.flatMap(([kind, workloads]) =>
    workloads.map((w): Entry => {
      const key = `${kind.name}/${w.metadata.namespace}/${w.metadata.name}`;
      const own = byOwner.get(key) ?? [];
      byOwner.delete(key);
      const detail = w.spec.schedule ?? imagesOf(w.spec.template?.spec);
      return { kind, metadata: w.metadata, verdict: explainWorkload(kind.name, w, own), pods: own, detail };
    }),
  );
  // A CronJob stands for its runs that went well.
  const matters = ({ kind, metadata, verdict }: Entry) => kind !== jobs || verdict.label !== "Completed" || !metadata.ownerReferences;
  return [...entries.filter(matters), ...[...byOwner.values()].flat().map(podEntry)];
}

export const worstFirst = (a: { verdict: Verdict; metadata: Metadata }, b: typeof a) =>
  tones.indexOf(a.verdict.tone) - tones.indexOf(b.verdict.tone) || compare(a.metadata.name, b.metadata.name);

/** A search that names no workload finds its pods. */
function search(entries: Entry[], text: string) {
  return entries.flatMap((entry) => {
    const { kind, metadata, detail, verdict } = entry;
    if (matches(text, kind.name, metadata.namespace, metadata.name, detail, verdict.label)) return entry;
    return entry.pods.filter((pod) => matches(text, "pod", pod.metadata.name, pod.spec.nodeName, pod.status.podIP)).map(podEntry);
  });
}

function Namespaces({ entries, filtered }: { entries: Entry[]; filtered: boolean }) {
  const groups = new Map<string, Entry[]>();
  // So the namespace of the worst comes first.
  for (const entry of entries.toSorted(worstFirst)) {
    const name = entry.metadata.namespace ?? "";
    groups.get(name)?.push(entry) ?? groups.set(name, [entry]);
  }
  const rank = (group: Entry[]) => Math.min(2, tones.indexOf(group[0]?.verdict.tone ?? "idle"));
  const [first, more] = useFirst(
    [...groups].sort((a, b) => rank(a[1]) - rank(b[1]) || compare(a[0], b[0])),
    10,
  );
  if (!entries.length) {
    return filtered ? (
      <Empty title="Nothing matches." />
    ) : (
      <Empty icon="workloads" title="Nothing runs here yet.">
        Put a manifest in the server's manifests directory, and it appears here.
      </Empty>
    );
  }
  return (
    <>
      {first.map(([namespace, items]) => (
        <Card key={namespace} title={namespace} aside={count(items.length, "workload")}>
          <List items={items} empty="">
            {({ kind, metadata: { name }, verdict, detail }) => (
              <Item
                key={`${kind.id}/${name}`}
                title={name}
                href={pageOf({ kind: kind.id, namespace, name })}
                detail={`${kind.name} · ${detail}`}
                verdict={verdict}
              />
            )}
          </List>
        </Card>
      ))}
      {more}
    </>
  );
}

const kinds = [deployments, statefulSets, daemonSets, jobs, cronJobs];

export function Workloads() {
  const [namespace, picker] = useNamespace();
  const [[text], [unwell]] = [useQuery("q"), useQuery("unwell")];
  const all = useList<Pod>(listPath(pods, namespace));
  // biome-ignore lint/correctness/useHookAtTopLevel: the kinds never change
  const lists = kinds.map((kind) => ({ kind, ...useList<Workload>(listPath(kind, namespace)) }));
  const settled = lists.every((list) => list.data || list.error?.code);
  // biome-ignore lint/correctness/useExhaustiveDependencies: only the lists' data matters
  const entries = useMemo(() => {
    const workloads = lists.map(({ kind, data = [] }): [Kind, Workload[]] => [kind, data]);
    return all.data && settled ? entriesOf(all.data, workloads) : undefined;
  }, [all.data, settled, ...lists.map((list) => list.data)]);
  const missing = lists.filter((list) => !list.data).map((list) => `${list.kind.name}s`);
  const keep = ({ verdict }: Entry) => !unwell || verdict.tone === "bad" || verdict.tone === "wait";
  return (
    <Page title="Workloads">
      <div class="toolbar">
        <Search label="Search workloads and pods" />
        {picker}
        <Toggle name="unwell" label="Only unwell" />
      </div>
      <Loaded live={{ data: entries, error: all.error }}>
        {(data) => (
          <>
            {missing.length > 0 && <Notice tone="idle">You cannot see these here: {missing.join(", ")}.</Notice>}
            <Namespaces entries={search(data, text).filter(keep)} filtered={!!(text || unwell)} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
