// The pieces that the views are made of. Whatever comes from the cluster is only ever a text node.
import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Link, useSearchParams } from "wouter-preact";
import { type ApiError, serverTime } from "./api";
import type { Tone, Verdict } from "./explain";
import { capitalize, duration } from "./format";
import { Icon, type IconName } from "./icons";
import { apiPath, type Kind, namespaces } from "./kinds";
import { type Live, usePoll } from "./live";
import { session } from "./session";
import type { KubeObject } from "./types";

interface Parent {
  children?: ComponentChildren;
}

let opened = false;

export function Page(
  props: Parent & { title: string; above?: ComponentChildren; beside?: ComponentChildren; actions?: ComponentChildren },
) {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${props.title} · lite`;
    // As a new page would, for a keyboard or a screen reader.
    if (opened) {
      heading.current?.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
    opened = true;
  }, [props.title]);
  return (
    <>
      <div class="page-head">
        <div>
          {props.above && <p class="crumbs">{props.above}</p>}
          <div class="title">
            <h1 ref={heading} tabIndex={-1}>
              {props.title}
            </h1>
            {props.beside}
          </div>
        </div>
        <div class="actions">{props.actions}</div>
      </div>
      {props.children}
    </>
  );
}

export const Card = ({ title, aside, children }: Parent & { title: string; aside?: ComponentChildren }) => (
  <section class="card">
    <div class="card-head">
      <h2>{title}</h2>
      {aside && <div class="aside">{aside}</div>}
    </div>
    {children}
  </section>
);

export const Badge = ({ tone, label }: Verdict) => <span class={`badge ${tone}`}>{label}</span>;

/** Sets what lite's messages put in backticks as code. */
export const Prose = ({ text }: { text: string }) => <>{text.split("`").map((part, i) => (i % 2 ? <code>{part}</code> : part))}</>;

export const Notice = ({ tone, children }: Parent & { tone: Tone }) => (
  <div class={`notice ${tone}`}>
    <Icon name={tone} />
    <div>{children}</div>
  </div>
);

export const Empty = ({ icon, title, children }: Parent & { icon?: IconName; title: string }) => (
  <div class="empty">
    {icon && <Icon name={icon} />}
    <strong>{title}</strong>
    {children && <p>{children}</p>}
  </div>
);

export function Failure({ error }: { error: ApiError }) {
  const title = { 0: "Waiting for the server", 403: "You may not see this", 404: "Not found" }[error.code] ?? "This cannot be shown now";
  return (
    <Empty icon={error.code === 403 ? "lock" : "wait"} title={title}>
      <Prose text={capitalize(error.message)} />
    </Empty>
  );
}

/** Shows the data, or honestly why there is none. */
export function Loaded<T>({ live, children }: { live: Live<T>; children: (data: T) => ComponentChildren }) {
  if (live.data === undefined) {
    return live.error ? (
      <Failure error={live.error} />
    ) : (
      <p class="empty loading" role="status">
        Loading…
      </p>
    );
  }
  return (
    <>
      {!!live.error?.code && <Notice tone="wait">This may be out of date: {live.error.message}</Notice>}
      {children(live.data)}
    </>
  );
}

interface ItemProps extends Parent {
  title: ComponentChildren;
  href?: string;
  detail?: ComponentChildren;
  verdict?: Verdict;
}

/** A row of a list. With a link, the whole row leads there. */
export const Item = ({ title, href, detail, verdict, children }: ItemProps) => (
  <li class="item">
    <div class="what">
      {href ? (
        <Link class="name cover" href={href}>
          {title}
        </Link>
      ) : (
        <span class="name">{title}</span>
      )}
      {detail && <span class="detail">{detail}</span>}
    </div>
    {verdict && <Badge {...verdict} />}
    {verdict?.why && (
      <p class={`why ${verdict.tone}`}>
        <Prose text={verdict.why} />
      </p>
    )}
    {children}
  </li>
);

/** Keeps a long list quick, by drawing only its start until more is asked for. */
export function useFirst<T>(all: T[], step: number): [T[], ComponentChildren] {
  const [limit, setLimit] = useState(step);
  const more = all.length > limit && (
    <button type="button" class="more" onClick={() => setLimit(limit + 4 * step)}>
      Show more ({(all.length - limit).toLocaleString("en")} left)
    </button>
  );
  return [all.slice(0, limit), more];
}

export function List<T>({ items, empty, children }: { items: T[]; empty: string; children: (item: T) => ComponentChildren }) {
  const [first, more] = useFirst(items, 50);
  if (!items.length) return <Empty title={empty} />;
  return (
    <>
      <ul class="list">{first.map(children)}</ul>
      {more}
    </>
  );
}

export const Facts = ({ facts }: { facts: Record<string, ComponentChildren> }) => (
  <dl class="facts">
    {Object.entries(facts).map(
      ([name, value]) =>
        value && (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ),
    )}
  </dl>
);

const tick = signal(0);
setInterval(() => document.hidden || tick.value++, 5000);

export function When({ time, bare }: { time?: string | null; bare?: boolean }) {
  tick.value; // redraws as time passes
  if (!time) return null;
  const passed = serverTime() - Date.parse(time);
  const text = bare ? duration(passed) : passed < -5000 ? `in ${duration(passed)}` : `${duration(Math.max(0, passed))} ago`;
  return (
    <time dateTime={time} title={time}>
      {text}
    </time>
  );
}

/** State that lives in the URL, so that a view can be reloaded and passed on. */
export function useQuery(name: string): [string, (value: string) => void] {
  const [parameters, setParameters] = useSearchParams();
  const set = (value: string) => {
    const next = new URLSearchParams(location.search);
    value ? next.set(name, value) : next.delete(name);
    setParameters(next, { replace: true });
  };
  return [parameters.get(name) ?? "", set];
}

export function Search({ label }: { label: string }) {
  const [search, setSearch] = useQuery("q");
  return <input type="search" aria-label={label} placeholder={label} value={search} onInput={(e) => setSearch(e.currentTarget.value)} />;
}

export function Toggle({ name, label }: { name: string; label: string }) {
  const [value, set] = useQuery(name);
  return (
    <label class="toggle">
      <input type="checkbox" checked={!!value} onChange={(e) => set(e.currentTarget.checked ? "1" : "")} />
      {label}
    </label>
  );
}

/** Asks for nothing until the namespace is known. */
export const listPath = (kind: Kind, namespace: string | undefined) => (namespace === undefined ? "" : apiPath(kind, namespace));

/** What a user who may not list the namespaces has typed, for the next view. */
const typedNamespace = signal("");

/** Such a user types one in, and a service account starts in its own. The namespace is undefined until that is known. */
export function useNamespace(): [string | undefined, ComponentChildren] {
  const [chosen, choose] = useQuery("namespace");
  const all = usePoll<{ items: KubeObject[] }>(apiPath(namespaces), 15);
  // A failure to reach the server says nothing of the user's rights.
  const forbidden = useRef(false);
  forbidden.current = all.error?.code === 403 || (forbidden.current && !all.data);
  if (forbidden.current) {
    const own = session.value.state === "in" ? /^system:serviceaccount:([^:]+):/.exec(session.value.user)?.[1] : undefined;
    const value = chosen || typedNamespace.value || own || "";
    const change = (text: string) => {
      typedNamespace.value = text;
      choose(text);
    };
    // With a value in place of the default, every redrawing would wipe what is being typed.
    const picker = (
      <label class="toggle">
        Namespace
        <input
          key={value}
          defaultValue={value}
          autocapitalize="none"
          spellcheck={false}
          onChange={(e) => change(e.currentTarget.value.trim())}
        />
      </label>
    );
    return [value, picker];
  }
  const names = new Set([...(all.data?.items.map((item) => item.metadata.name) ?? []), chosen].filter(Boolean));
  const picker = (
    <select aria-label="Namespace" value={chosen} onChange={(e) => choose(e.currentTarget.value)}>
      <option value="">All namespaces</option>
      {[...names].map((name) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
  return [chosen || (all.data || all.error ? "" : undefined), picker];
}
