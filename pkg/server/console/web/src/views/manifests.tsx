import { Link } from "wouter-preact";
import { json, withQuery } from "../api";
import { Action, Dialog } from "../dialog";
import { type Tone, tones, type Verdict } from "../explain";
import { capitalize, count, matches } from "../format";
import { pageOf, referenceTo } from "../kinds";
import { useCan, useLive, usePoll } from "../live";
import type { Declared, ManifestFile, Manifests, Source } from "../types";
import { Badge, Card, Empty, Facts, Item, List, Loaded, Notice, Page, Prose, Search, useQuery, When } from "../ui";

function verdictOf(state: string, why?: string): Verdict {
  const kinds: [RegExp, Tone][] = [
    [/^(applied|deployed)$/, "good"],
    [/^(failed|invalid|contested|refused|rolled-back)$/, "bad"],
    [/^(skipped|included|unmanaged|empty)$/, "idle"],
  ];
  return { tone: kinds.find(([states]) => states.test(state))?.[1] ?? "wait", label: capitalize(state), why };
}

export const filePage = (directory: string, path: string) => withQuery("/manifests/file", { directory, path });

const Errors = ({ file }: { file: ManifestFile }) => (
  <>
    {file.errors?.map(({ file: name, line, object, message }) => (
      <p key={`${line} ${message}`} class="why bad">
        <strong>{[name.endsWith(file.path) ? "" : name, line && `Line ${line}`, object].filter(Boolean).join(" · ")}</strong>{" "}
        <Prose text={message} />
      </p>
    ))}
  </>
);

const declared = (object: Declared, verdict?: Verdict) => {
  const detail = [object.kind, object.namespace, object.line && `line ${object.line}`].filter(Boolean).join(" · ");
  return <Item title={object.name} href={pageOf(referenceTo(object))} detail={detail} verdict={verdict} />;
};

function Sources({ sources }: { sources: Source[] }) {
  const path = "/lite/manifests/sync";
  const sync = async () => {
    const failed = (await json<Source[]>(path, { method: "POST" })).find((source) => source.error);
    if (failed) throw new Error(failed.error);
    return "The sources have been asked for their newest bundles.";
  };
  const action = (
    <Action label="Sync now" allowed={useCan({ verb: "post", path })}>
      {(close) => (
        <Dialog title="Sync the sources?" verb="Sync" close={close} run={sync}>
          <p>lite asks each source for its newest bundle now, and applies it.</p>
        </Dialog>
      )}
    </Action>
  );
  return (
    <Card title="Sources" aside={action}>
      <List items={sources} empty="">
        {({ name, state, error, message, revision, digest, signed, lastPoll }) => {
          const detail = (
            <>
              {[revision, digest?.slice(0, 19), digest && (signed ? "signed" : "not signed")].filter(Boolean).join(" · ")}
              {lastPoll && `${digest ? " · " : ""}asked `}
              <When time={lastPoll} />
            </>
          );
          return <Item key={name} title={name} detail={detail} verdict={verdictOf(state, error || message)} />;
        }}
      </List>
    </Card>
  );
}

const prunePath = "/lite/manifests/prune";

interface Pruned {
  deleted?: Declared[];
  reverted?: Declared[];
  errors?: string[];
}

function Prune({ close }: { close: () => void }) {
  const trial = useLive<Pruned>(prunePath, 0, async (show, signal) => {
    show(await json(prunePath, { method: "POST", body: { dryRun: true }, signal }));
    await new Promise(() => {});
  });
  const run = async () => {
    const { deleted, errors } = await json<Pruned>(prunePath, { method: "POST", body: {} });
    if (errors?.length) throw new Error(errors.join("; "));
    return `Deleted ${count(deleted?.length ?? 0, "object")}.`;
  };
  const names = (all: Declared[] = []) => all.map((o) => `${o.kind} ${o.name}`).join(", ");
  return (
    <Dialog
      title="Delete what is held back?"
      verb="Delete"
      danger
      close={close}
      run={run}
      disabled={!trial.data?.deleted?.length && !trial.data?.reverted?.length}
    >
      <Loaded live={trial}>
        {({ deleted, reverted }) => (
          <p>
            This deletes {names(deleted) || "nothing"}. {names(reverted) && `It puts back the earlier version of ${names(reverted)}. `}
            Namespaces, CRDs, volumes, claims and the objects of a file that cannot be read all stay.
          </p>
        )}
      </Loaded>
    </Dialog>
  );
}

function Files({ files, title }: { files: ManifestFile[]; title: string }) {
  const rank = (file: ManifestFile) => tones.indexOf(verdictOf(file.state).tone);
  return (
    <Card title={title}>
      <List items={files.toSorted((a, b) => rank(a) - rank(b))} empty="No file is here.">
        {(file) => (
          <Item
            key={file.path}
            title={file.path}
            href={filePage(file.directory, file.path)}
            detail={file.objects > 0 && `${file.applied} of ${count(file.objects, "object")} applied`}
            verdict={verdictOf(file.state)}
          >
            <Errors file={file} />
          </Item>
        )}
      </List>
    </Card>
  );
}

function Report({ directories, files, held, paused, deleting, charts = [], sources = [], errors = [] }: Manifests) {
  const [text] = useQuery("q");
  const mayPrune = useCan(held.length ? { verb: "post", path: prunePath } : undefined);
  const prune = (
    <Action label="Prune" allowed={mayPrune}>
      {(close) => <Prune close={close} />}
    </Action>
  );
  const places = new Set([...directories.map(({ path }) => path), ...files.map((file) => file.directory)]);
  return (
    <>
      {[...errors, ...directories.flatMap(({ path, error }) => (error ? `${path}: ${error}` : []))].map((error) => (
        <Notice key={error} tone="bad">
          <Prose text={error} />
        </Notice>
      ))}
      {sources.length > 0 && <Sources sources={sources} />}
      {[...places].map((place) => {
        const here = files.filter((file) => file.directory === place);
        return <Files key={place} title={here[0]?.source ?? place} files={here.filter((file) => matches(text, file.path, file.state))} />;
      })}
      {charts.length > 0 && (
        <Card title="Charts">
          <List items={charts.filter((chart) => matches(text, chart.name, chart.state))} empty="Nothing matches.">
            {({ namespace, name, state, message, chart, version, revision }) => (
              <Item
                title={name}
                href={pageOf({ kind: "HelmChart.helm.cattle.io", namespace, name })}
                detail={chart ? `${chart} ${version} · revision ${revision}` : namespace}
                verdict={verdictOf(state, message)}
              />
            )}
          </List>
        </Card>
      )}
      {paused.length > 0 && (
        <Card title="Paused">
          <List items={paused} empty="">
            {(object) => declared(object, verdictOf("paused", `${object.file} does not apply to it for now.`))}
          </List>
        </Card>
      )}
      {deleting.length > 0 && (
        <Card title="Being deleted">
          <List items={deleting} empty="">
            {({ finalizers, stuck, ...object }) => {
              const why = finalizers && `It waits for the finalizers ${finalizers.join(", ")}.`;
              return declared(object, stuck ? { tone: "bad", label: "Stuck", why } : verdictOf("deleting", why));
            }}
          </List>
        </Card>
      )}
      {held.length > 0 && (
        <Card title="Held back from pruning" aside={prune}>
          <List items={held} empty="">
            {(object) => declared(object, verdictOf("held", `${object.file}: ${object.message}`))}
          </List>
        </Card>
      )}
    </>
  );
}

const useManifests = () => usePoll<Manifests>("/lite/manifests", 3);

export function ManifestsPage() {
  return (
    <Page title="Manifests">
      <div class="toolbar">
        <Search label="Search files and charts" />
      </div>
      <Loaded live={useManifests()}>{(report) => <Report {...report} />}</Loaded>
    </Page>
  );
}

export function FilePage() {
  const [[directory], [path]] = [useQuery("directory"), useQuery("path")];
  const report = useManifests();
  const objects = usePoll<Declared[]>(withQuery("/lite/manifests/objects", { directory, path }), 3);
  const file = report.data?.files.find((f) => f.directory === directory && f.path === path);
  const failed = ({ kind, name }: Declared) =>
    file?.errors?.some(({ object }) => object?.split(/[./]/)[0] === kind && object.endsWith(`/${name}`));
  return (
    <Page title={path} above={<Link href="/manifests">Manifests</Link>} beside={file && <Badge {...verdictOf(file.state)} />}>
      <Loaded live={report}>
        {() =>
          file ? (
            <>
              {file.errors && (
                <Notice tone="bad">
                  <Errors file={file} />
                </Notice>
              )}
              <Card title="File">
                <Facts facts={{ Source: file.source, Directory: directory, Changed: file.lastChange && <When time={file.lastChange} /> }} />
              </Card>
              <Card title="Objects" aside={`${file.applied} of ${file.objects} applied`}>
                <Loaded live={objects}>
                  {(items) => (
                    <List items={items} empty="lite has read no object from it.">
                      {(object) => declared(object, failed(object) ? verdictOf("failed") : undefined)}
                    </List>
                  )}
                </Loaded>
              </Card>
            </>
          ) : (
            <Empty title="The manifests have no such file." />
          )
        }
      </Loaded>
    </Page>
  );
}
