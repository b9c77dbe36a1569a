// One object of any kind, with more to show and to do for pods and workloads.
import { Link } from "wouter-preact";
import { withQuery } from "../api";
import { DeletePod, pausedLabel, Resume, WorkloadActions } from "../changes";
import { containersOf, explainContainer, explainNode, explainPod, explainWorkload, ownerOf, restartsOf, type Verdict } from "../explain";
import { count } from "../format";
import { Icon } from "../icons";
import {
  apiPath,
  cronJobs,
  deployments,
  groupOf,
  type Kind,
  kindID,
  nodes,
  pageOf,
  pods,
  referenceTo,
  selectorOf,
  useKind,
  workloadKinds,
} from "../kinds";
import { type Live, useList, usePoll } from "../live";
import { RollBack } from "../rollback";
import type { ContainerStatus, KubeObject, Node, Paused, Pod, Reference, Secret, Workload } from "../types";
import { Badge, Card, Empty, Facts, Item, List, Loaded, Notice, Page, When } from "../ui";
import { EventsOf, LastWarning } from "./events";
import { NoSuchKind } from "./kinds";
import { Logs } from "./logs";
import { filePage } from "./manifests";
import { worstFirst } from "./workloads";
import { SecretValue, Yaml } from "./yaml";

const isWorkload = (kind: Kind) => workloadKinds.some(({ id }) => id === kind.id);
const podPage = ({ metadata }: Pod) => pageOf({ kind: pods.id, ...metadata });

/** The pods of a workload or a node. */
function usePodsOf(kind?: Kind | null, object?: KubeObject): Live<Pod[]> | undefined {
  const { namespace, name, uid } = object?.metadata ?? {};
  let path = "";
  if (object && kind?.id === nodes.id) path = withQuery(apiPath(pods), { fieldSelector: `spec.nodeName=${name}` });
  else if (object && kind && isWorkload(kind) && kind.id !== cronJobs.id) {
    path = withQuery(apiPath(pods, namespace), { labelSelector: selectorOf(object as Workload) });
  }
  const { data, error } = useList<Pod>(path);
  const own = (pod: Pod) =>
    ownerOf(pod) === `${kind?.name}/${namespace}/${name}` || pod.metadata.ownerReferences?.some((o) => o.uid === uid);
  return path ? { error, data: kind?.id === nodes.id ? data : data?.filter(own) } : undefined;
}

function verdictOf(kind: Kind, object: KubeObject, own: Pod[] = []): Verdict | undefined {
  if (kind.id === pods.id) return explainPod(object as Pod);
  if (kind.id === nodes.id) return explainNode(object as Node);
  return isWorkload(kind) ? explainWorkload(kind.name, object as Workload, own) : undefined;
}

function Pods({ live }: { live: Live<Pod[]> }) {
  const row = ({ pod, verdict }: { pod: Pod; verdict: Verdict }) => {
    const detail = (
      <>
        <When time={pod.metadata.creationTimestamp} />
        {restartsOf(pod) > 0 && ` · ${count(restartsOf(pod), "restart")}`}
        {pod.spec.nodeName && ` · on ${pod.spec.nodeName}`}
      </>
    );
    return <Item key={pod.metadata.uid} title={pod.metadata.name} href={podPage(pod)} detail={detail} verdict={verdict} />;
  };
  return (
    <Card title="Pods" aside={live.data?.length.toLocaleString("en")}>
      <Loaded live={live}>
        {(all) => (
          <List
            items={all.map((pod) => ({ pod, metadata: pod.metadata, verdict: explainPod(pod) })).sort(worstFirst)}
            empty="It has no pods."
          >
            {row}
          </List>
        )}
      </Loaded>
    </Card>
  );
}

function containerVerdict(status?: ContainerStatus): Verdict {
  const fault = status && explainContainer(status);
  if (fault) return { ...fault, why: status.state?.waiting?.message ?? status.state?.terminated?.message };
  if (status?.state?.terminated) return { tone: "idle", label: "Completed" };
  if (status?.ready) return { tone: "good", label: "Running" };
  return { tone: "wait", label: status?.state?.running ? "Not ready" : "Waiting" };
}

const Containers = ({ pod }: { pod: Pod }) => (
  <Card title="Containers">
    <List items={[...(pod.spec.initContainers ?? []), ...pod.spec.containers]} empty="">
      {({ name, image }) => {
        const status = containersOf(pod).find((c) => c.name === name);
        const detail = status?.restartCount ? `${image} · ${count(status.restartCount, "restart")}` : image;
        const href = withQuery(`${podPage(pod)}/logs`, { container: name });
        return <Item key={name} title={name} href={href} detail={detail} verdict={containerVerdict(status)} />;
      }}
    </List>
  </Card>
);

function ownerLink(object: KubeObject) {
  const { namespace, ownerReferences = [] } = object.metadata;
  const owner = ownerReferences.find((o) => o.controller) ?? ownerReferences[0];
  if (!owner) return undefined;
  const [kind = owner.kind, , name = owner.name] = ownerOf(object)?.split("/") ?? [];
  return { kind, name, href: pageOf({ kind: kindID(kind, groupOf(owner.apiVersion)), namespace, name }) };
}

function Details({ kind, object }: { kind: Kind; object: KubeObject }) {
  const { namespace, creationTimestamp, deletionTimestamp, finalizers, labels = {}, annotations = {} } = object.metadata;
  const pod = kind.id === pods.id ? (object as Pod) : undefined;
  const spec = isWorkload(kind) ? (object as Workload).spec : undefined;
  const [directory, file] = [annotations["lite.internal/directory"], annotations["lite.internal/file"]];
  const owner = ownerLink(object);
  const node = pod?.spec.nodeName;
  return (
    <Card title="Details">
      <Facts
        facts={{
          Namespace: namespace,
          Created: creationTimestamp && <When time={creationTimestamp} />,
          "Deletion waits for": deletionTimestamp && finalizers?.join(", "),
          "Belongs to": owner && <Link href={owner.href}>{`${owner.kind} ${owner.name}`}</Link>,
          "Declared in": directory && file && <Link href={filePage(directory, file)}>{file}</Link>,
          Images: spec?.template?.spec.containers.map((c) => c.image).join(", "),
          Schedule: spec?.schedule,
          Node: node && <Link href={pageOf({ kind: nodes.id, name: node })}>{node}</Link>,
          Address: pod?.status.podIP,
          Labels: Object.keys(labels).length > 0 && (
            <span class="labels">
              {Object.entries(labels).map(([name, value]) => (
                <code key={name}>{`${name}=${value}`}</code>
              ))}
            </span>
          ),
        }}
      />
    </Card>
  );
}

function Summary({ kind, object, own }: { kind: Kind; object: KubeObject; own?: Live<Pod[]> }) {
  const conditions = object.status?.conditions;
  return (
    <>
      {own && <Pods live={own} />}
      {kind.id === pods.id && <Containers pod={object as Pod} />}
      {kind.id === "Secret" && (
        <Card title="Values">
          <List items={Object.entries((object as Secret).data ?? {})} empty="It has no values.">
            {([name, value]) => <SecretValue key={name} name={name} value={value} />}
          </List>
        </Card>
      )}
      {kind.id !== pods.id && !isWorkload(kind) && Array.isArray(conditions) && conditions.length > 0 && (
        <Card title="Conditions">
          <Facts facts={Object.fromEntries(conditions.map((c) => [c?.type, [c?.status, c?.message].filter(Boolean).join(": ")]))} />
        </Card>
      )}
      <div class="columns">
        <EventsOf kind={kind} metadata={object.metadata} />
        <Details kind={kind} object={object} />
      </div>
    </>
  );
}

/** Says why it is unwell, and leads to the log that may say more. */
function Diagnosis({ verdict, suspects }: { verdict: Verdict; suspects: Pod[] }) {
  const hasRun = (c: ContainerStatus) => explainContainer(c) && (c.state?.terminated || c.lastState?.terminated);
  const crashed = suspects.find((pod) => containersOf(pod).some(hasRun));
  const stuck = suspects.find((pod) => /^(Starting|Not ready)$/.test(explainPod(pod).label));
  return (
    <Notice tone={verdict.tone}>
      <p>{verdict.why}</p>
      {stuck && verdict.tone === "wait" && <LastWarning pod={stuck} />}
      {crashed && (
        <Link class="button" href={`${podPage(crashed)}/logs`}>
          Read the log
          <Icon name="next" />
        </Link>
      )}
    </Notice>
  );
}

export function ObjectPage({ reference, tab = "", paused }: { reference: Reference; tab?: string; paused?: Paused[] }) {
  const kinds = useKind(reference.kind);
  const kind = kinds.data;
  // A file may leave the namespace out.
  const live = usePoll<KubeObject>(kind ? apiPath(kind, reference.namespace ?? "default", reference.name) : "", 2);
  const object = live.data;
  const own = usePodsOf(kind, object);
  const isPod = reference.kind === pods.id;
  const verdict = kind && object && verdictOf(kind, object, own?.data);
  const tabs = { "": "Summary", ...(isPod && { logs: "Logs" }), yaml: "YAML" };
  const above = (
    <>
      <Link href={`/objects/${reference.kind}`}>{reference.kind.split(".")[0]}</Link>
      {object?.metadata.namespace && " in "}
      {object?.metadata.namespace && (
        <Link href={withQuery("/workloads", { namespace: object.metadata.namespace })}>{object.metadata.namespace}</Link>
      )}
    </>
  );
  // A problem leads to a pod, but what mends it is on the page of the pod's workload.
  const owner = isPod && object && ownerLink(object);
  const actions = kind && object && (
    <>
      {owner && (
        <Link class="button" href={owner.href}>
          Open its {owner.kind}
          <Icon name="next" />
        </Link>
      )}
      {isPod && <DeletePod object={object} />}
      {isWorkload(kind) && <WorkloadActions kind={kind} object={object as Workload} />}
      {kind.id === deployments.id && <RollBack object={object as Workload} />}
    </>
  );
  const until = paused?.find((o) => pageOf(referenceTo(o)) === pageOf(reference))?.until;
  const body = (kind: Kind, object: KubeObject) => (
    <>
      {verdict?.why && tab === "" && <Diagnosis verdict={verdict} suspects={isPod ? [object as Pod] : (own?.data ?? [])} />}
      {(object.metadata.labels?.[pausedLabel] ?? "false") !== "false" && (
        <Notice tone="wait">
          <p>
            It is paused, so its file does not apply to it for now.
            {until && (
              <>
                {" "}
                The file applies again <When time={until} />, so mend that first.
              </>
            )}
          </p>
          <Resume kind={kind} object={object} />
        </Notice>
      )}
      <nav class="tabs" aria-label="Views of this object">
        {Object.entries(tabs).map(([name, label]) => (
          <Link key={name} href={pageOf(reference) + (name && `/${name}`)} aria-current={name === tab ? "page" : undefined}>
            {label}
          </Link>
        ))}
      </nav>
      {tab === "yaml" ? (
        <Yaml object={object} secret={kind.id === "Secret"} />
      ) : tab === "logs" && isPod ? (
        <Logs pod={object as Pod} />
      ) : (
        <Summary kind={kind} object={object} own={own} />
      )}
    </>
  );
  const gone = (
    <Empty icon="idle" title="It does not exist, or no longer does.">
      <Link href={withQuery("/workloads", { namespace: reference.namespace })}>See the workloads</Link>
    </Empty>
  );
  return (
    <Page title={reference.name} above={above} beside={verdict && <Badge {...verdict} />} actions={tab === "" && actions}>
      <Loaded live={kinds}>
        {(found) =>
          !found ? (
            <NoSuchKind id={reference.kind} />
          ) : live.error?.code === 404 ? (
            gone
          ) : (
            <Loaded live={live}>{(data) => body(found, data)}</Loaded>
          )
        }
      </Loaded>
    </Page>
  );
}
