import { Link } from "wouter-preact";
import { withQuery } from "../api";
import { matches } from "../format";
import { apiPath, events, groupOf, type Kind, kindID, pageOf } from "../kinds";
import { useList } from "../live";
import type { KubeEvent, Metadata, Pod } from "../types";
import { Card, Item, List, Loaded, listPath, Page, Search, Toggle, useNamespace, useQuery, When } from "../ui";

const timeOf = (e: KubeEvent) => e.series?.lastObservedTime ?? e.lastTimestamp ?? e.eventTime ?? e.metadata.creationTimestamp ?? "";

// Times have whole seconds, and within one, the order of the writes is the best there is.
const newestFirst = (a: KubeEvent, b: KubeEvent) =>
  timeOf(b).slice(0, 19).localeCompare(timeOf(a).slice(0, 19)) || Number(b.metadata.resourceVersion) - Number(a.metadata.resourceVersion);

function EventList({ items, named, empty }: { items: KubeEvent[]; named?: boolean; empty: string }) {
  const row = (event: KubeEvent) => {
    const { kind = "", apiVersion, namespace, name = "" } = event.involvedObject;
    const times = event.series?.count ?? event.count ?? 1;
    const detail = (
      <>
        <When time={timeOf(event)} />
        {times > 1 && ` · ${times} times`}
        {named && " · "}
        {named && <Link href={pageOf({ kind: kindID(kind, groupOf(apiVersion)), namespace, name })}>{`${kind} ${name}`}</Link>}
      </>
    );
    const verdict = event.type === "Warning" ? { tone: "wait" as const, label: "Warning" } : undefined;
    return (
      <Item key={event.metadata.uid} title={event.reason} detail={detail} verdict={verdict}>
        <p class="why">{event.message}</p>
      </Item>
    );
  };
  return (
    <List items={items.toSorted(newestFirst)} empty={empty}>
      {row}
    </List>
  );
}

export function EventsOf({ kind, metadata }: { kind: Kind; metadata: Metadata }) {
  const name = metadata.name.replace(/[\\,=]/g, "\\$&");
  const fieldSelector = `involvedObject.kind=${kind.name},involvedObject.name=${name}`;
  const live = useList<KubeEvent>(withQuery(apiPath(events, metadata.namespace), { fieldSelector }));
  return (
    <Card title="Events">
      <Loaded live={live}>{(items) => <EventList items={items} empty="Nothing has happened lately." />}</Loaded>
    </Card>
  );
}

/** Only an event says which volume a pod waits for, or how its probe fails. */
export function LastWarning({ pod: { metadata } }: { pod: Pod }) {
  const fieldSelector = `involvedObject.uid=${metadata.uid},type=Warning`;
  const [last] = useList<KubeEvent>(withQuery(apiPath(events, metadata.namespace), { fieldSelector })).data?.toSorted(newestFirst) ?? [];
  return last ? (
    <p>
      The last warning, <When time={timeOf(last)} />: {last.message}
    </p>
  ) : null;
}

export function AllEvents() {
  const [namespace, picker] = useNamespace();
  const [[text], [warnings]] = [useQuery("q"), useQuery("warnings")];
  const live = useList<KubeEvent>(withQuery(listPath(events, namespace), { fieldSelector: warnings && "type=Warning" }));
  const found = (e: KubeEvent) => matches(text, e.reason, e.message, e.involvedObject.kind, e.involvedObject.name);
  return (
    <Page title="Events">
      <div class="toolbar">
        <Search label="Search events" />
        {picker}
        <Toggle name="warnings" label="Only warnings" />
      </div>
      <div class="card">
        <Loaded live={live}>
          {(items) => <EventList named items={items.filter(found)} empty={text ? "Nothing matches." : "Nothing has happened lately."} />}
        </Loaded>
      </div>
    </Page>
  );
}
