import { Link } from "wouter-preact";
import { call } from "../api";
import { Action, Dialog } from "../dialog";
import { download, downloadBackup, stamp, takeBackup, uploadBackup } from "../downloads";
import { explainNode, type Tone } from "../explain";
import { bytes, compare, count, duration, quantity } from "../format";
import { Icon } from "../icons";
import { apiPath, kindID, nodes, pageOf, referenceTo, workloadKinds } from "../kinds";
import { type Live, useCan, useList } from "../live";
import { away } from "../session";
import type { Node, NodeMetrics, Status } from "../types";
import { Card, Empty, Facts, Item, List, Loaded, Page, Prose, When } from "../ui";
import { Plot } from "./plot";

/** Where to go to mend a problem. */
function placeOf(problem: string, status: Status) {
  const finding = status.findings?.find(({ message }) => problem.includes(message));
  if (finding) {
    const [kind = "", ...rest] = finding.object.split("/");
    const [name = "", namespace] = rest.reverse();
    const group = workloadKinds.find((known) => known.name === kind)?.group;
    return { label: `Open ${name}`, href: pageOf({ kind: kindID(kind, group), namespace, name }) };
  }
  const paused = status.manifests?.paused?.find((o) => problem.includes(`${[o.namespace, o.name].filter(Boolean).join("/")} is paused`));
  if (paused) return { label: `Open ${paused.name}`, href: pageOf(referenceTo(paused)) };
  const part = status.parts?.find(({ problems }) => problems?.includes(problem));
  return part && /manifests|charts|sources/.test(part.name) ? { label: "Open the manifests", href: "/manifests" } : undefined;
}

function summarize({ state, problems, pods }: Status): [Tone, string, string] {
  if (away.value) return ["idle", "No word from the server", `When it last answered, it was ${state}.`];
  if (state === "starting") return ["wait", "Starting", "lite is not ready yet."];
  if (state === "degraded") return ["bad", "Needs attention", `lite is degraded, with ${count(problems.length, "problem")}.`];
  return [
    "good",
    "All is well",
    pods?.ready ? `lite is ready, and so ${pods.ready > 1 ? "are" : "is"} ${count(pods.ready, "pod")}.` : "lite is ready.",
  ];
}

function Verdict({ status }: { status: Status }) {
  const [tone, title, detail] = summarize(status);
  const lines = [
    ...status.problems.map((text) => ({ text, tone: "bad" })),
    ...(status.warnings ?? []).map((text) => ({ text, tone: "wait" })),
  ];
  return (
    <section class="card">
      <div class={`verdict ${tone}`} role="status">
        <Icon name={tone} />
        <div>
          <h2>{title}</h2>
          <p>{detail}</p>
        </div>
      </div>
      {lines.length > 0 && (
        <List items={lines} empty="">
          {({ text, tone }) => {
            const place = placeOf(text, status);
            return (
              <li class={`problem ${tone}`}>
                <p>
                  <strong>{tone === "bad" ? "Problem" : "Warning"}</strong> <Prose text={text} />
                </p>
                {place && (
                  <Link class="button" href={place.href}>
                    {place.label}
                    <Icon name="next" />
                  </Link>
                )}
              </li>
            );
          }}
        </List>
      )}
    </section>
  );
}

const cores = (n: number) => (n < 0.1 ? `${Math.round(n * 1000)}m` : `${Number(n.toFixed(2))}\u00a0${n === 1 ? "core" : "cores"}`);

function Usage({ status, all, metrics }: { status: Status; all: Node[]; metrics: NodeMetrics[] }) {
  const measured = all.filter((node) => metrics.some((m) => m.metadata.name === node.metadata.name));
  const total = (of: "cpu" | "memory") => measured.reduce((sum, node) => sum + quantity(node.status.capacity?.[of]), 0) || undefined;
  return (
    <div class="plots">
      {metrics.length ? (
        <Plot title="Memory" of="memory" total={total("memory")} describe={bytes} />
      ) : (
        <Plot title="lite's memory" of="own" total={status.memory?.availableBytes} describe={bytes} />
      )}
      <Plot title="CPU" of="cpu" total={total("cpu")} describe={cores} />
      <Plot title="Disk" of="disk" total={status.disk?.sizeBytes} describe={bytes} />
    </div>
  );
}

function Nodes({ all, metrics }: { all: Live<Node[]>; metrics: NodeMetrics[] }) {
  const row = (node: Node) => {
    const { name } = node.metadata;
    const usage = metrics.find((m) => m.metadata.name === name)?.usage;
    const detail = [
      node.status.addresses?.find(({ type }) => type === "InternalIP")?.address,
      usage && `${bytes(quantity(usage.memory))} and ${cores(quantity(usage.cpu))} CPU in use`,
    ];
    const href = pageOf({ kind: nodes.id, name });
    return <Item key={name} title={name} href={href} verdict={explainNode(node)} detail={detail.filter(Boolean).join(" · ")} />;
  };
  return (
    <Card title="Nodes">
      <Loaded live={all}>
        {(items) => (
          <List items={items.toSorted((a, b) => compare(a.metadata.name, b.metadata.name))} empty="This cluster has no node.">
            {row}
          </List>
        )}
      </Loaded>
    </Card>
  );
}

function Backups({ status }: { status: Status }) {
  const mayTake = useCan({ verb: "post", path: "/lite/backups" });
  const mayDownload = useCan({ verb: "post", path: "/lite/backups/download" });
  const { backups } = status;
  const mayUpload = useCan(backups?.s3 && { verb: "post", path: "/lite/backups/s3" });
  const upload = () => uploadBackup().then(() => "The backup is in S3.");
  const last = (time?: string) => (time ? <When time={time} /> : "None yet");
  return (
    <Card title="Backups">
      <Facts
        facts={{
          Last: last(backups?.last),
          Kept: backups?.count ? String(backups.count) : "",
          "Last in S3": backups?.s3 && (
            <>
              {last(backups.s3.last)}
              {backups.s3.sendingBytes
                ? `. Sending one, ${bytes(backups.s3.sendingBytes)} so far.`
                : backups.s3.error && ". The last try failed."}
            </>
          ),
        }}
      />
      <div class="actions foot">
        <Action label="Take a backup" allowed={mayTake}>
          {(close) => (
            <Dialog title="Take a backup?" verb="Take it" close={close} run={async () => `Took the backup ${await takeBackup()}.`}>
              <p>It goes in the backup directory on the server, which keeps running. It holds no volumes.</p>
            </Dialog>
          )}
        </Action>
        <Action label="Send one to S3" allowed={mayUpload}>
          {(close) => (
            <Dialog title="Send a backup to S3?" verb="Send" close={close} run={upload}>
              <p>It holds what the scheduled ones there do. Keep this tab open until it has arrived.</p>
            </Dialog>
          )}
        </Action>
        <Action label="Download a backup" allowed={mayDownload}>
          {(close) => (
            <Dialog title="Download a backup?" verb="Download" close={close} run={async () => `Saved ${await downloadBackup()}.`}>
              <p>
                It is taken now, and holds the cluster's keys and Secrets, but no volumes. Whoever can read it is the cluster's
                administrator.
              </p>
            </Dialog>
          )}
        </Action>
      </div>
    </Card>
  );
}

function Certificates({ certificates = [] }: Status) {
  const [first] = certificates.filter((c) => c.expires).sort((a, b) => compare(a.expires ?? "", b.expires ?? ""));
  const facts = certificates.map((c) => [c.name, c.problem ?? (c.expires ? `Expires on ${c.expires.slice(0, 10)}` : "Never expires")]);
  const sound = certificates.every((c) => !c.problem);
  return (
    <Card title="Certificates">
      <details open={!sound}>
        <summary>
          {sound ? "All are valid." : "One needs attention."}{" "}
          {first && (
            <>
              The first expiry is <When time={first.expires} />.
            </>
          )}
        </summary>
        <Facts facts={Object.fromEntries(facts)} />
      </details>
    </Card>
  );
}

function Server({ version, kubernetesVersion, uptimeSeconds = 0, pods, manifests, memory, datastore }: Status) {
  const unready = pods ? pods.running - pods.ready + pods.pending + pods.failed + pods.unknown : 0;
  return (
    <Card title="Server">
      <Facts
        facts={{
          Pods: pods && <Link href="/workloads">{`${pods.ready.toLocaleString("en")} ready${unready ? `, ${unready} not` : ""}`}</Link>,
          Manifests: manifests && <Link href="/manifests">{`${manifests.applied} of ${count(manifests.objects, "object")} applied`}</Link>,
          Version: `lite ${version}`,
          Kubernetes: kubernetesVersion,
          "Up for": duration(1000 * uptimeSeconds),
          Memory: memory && bytes(memory.usedBytes),
          Datastore: datastore && [datastore.endpoint, bytes(datastore.sizeBytes + datastore.walBytes)].filter(Boolean).join(", "),
        }}
      />
    </Card>
  );
}

function Actions({ loss }: { loss?: string }) {
  const [report, acknowledge] = ["/lite/report", "/lite/datastore/acknowledge"];
  const saveReport = async () => `Saved ${await download(report, `lite-report-${stamp()}.tar.gz`)}.`;
  const accept = () => call(acknowledge, { method: "POST" }).then(() => "The loss is acknowledged.");
  return (
    <>
      <Action label="Acknowledge the loss" allowed={useCan(loss ? { verb: "post", path: acknowledge } : undefined)}>
        {(close) => (
          <Dialog title="Acknowledge the lost writes?" verb="Acknowledge" close={close} run={accept}>
            <p>Do so once you have checked what the cluster holds. lite then stops reporting this: {loss}</p>
          </Dialog>
        )}
      </Action>
      <Action label="Download a report" allowed={useCan({ verb: "get", path: report })}>
        {(close) => (
          <Dialog title="Download a report?" verb="Download" close={close} run={saveReport}>
            <p>It describes this site for whoever helps you with it. Look through it before you pass it on.</p>
          </Dialog>
        )}
      </Action>
    </>
  );
}

export function Overview({ status, metrics }: { status: Live<Status>; metrics: NodeMetrics[] }) {
  const all = useList<Node>(apiPath(nodes));
  if (status.error?.code === 403) {
    return (
      <Page title="Overview">
        <Empty icon="lock" title="You may not see the state of the whole site.">
          <Link href="/workloads">See your workloads</Link>
        </Empty>
      </Page>
    );
  }
  return (
    <Page title="Overview" actions={<Actions loss={status.data?.datastore?.loss} />}>
      <Loaded live={status}>
        {(now) => (
          <>
            <Verdict status={now} />
            <Usage status={now} all={all.data ?? []} metrics={metrics} />
            <div class="columns">
              <div class="stack">
                <Nodes all={all} metrics={metrics} />
                <Backups status={now} />
              </div>
              <div class="stack">
                <Server {...now} />
                <Certificates {...now} />
              </div>
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}
