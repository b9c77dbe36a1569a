import { type ComponentChildren, render } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import { Link, Route, Router, Switch, useLocation } from "wouter-preact";
import { Action, announce, Dialog, Toast } from "./dialog";
import { Icon, type IconName } from "./icons";
import { usePoll } from "./live";
import { away, followSession, logOut, session, type User } from "./session";
import type { Status } from "./types";
import { Empty, Page } from "./ui";
import { useSampling } from "./usage";
import { Addresses } from "./views/addresses";
import { AllEvents } from "./views/events";
import { Kinds, KindTable } from "./views/kinds";
import { Login } from "./views/login";
import { FilePage, ManifestsPage } from "./views/manifests";
import { ObjectPage } from "./views/object";
import { Overview } from "./views/overview";
import { Workloads } from "./views/workloads";

const sections: [string, IconName, string][] = [
  ["/", "overview", "Overview"],
  ["/workloads", "workloads", "Workloads"],
  ["/addresses", "addresses", "Addresses"],
  ["/events", "events", "Events"],
  ["/manifests", "manifests", "Manifests"],
  ["/objects", "objects", "Objects"],
];

function Navigation({ problems }: { problems: number }) {
  const [path] = useLocation();
  const isWorkload = /^\/objects\/(Pod|\w+\.apps|\w+\.batch)\/./.test(path);
  const current = isWorkload ? "/workloads" : `/${path.split("/")[1]}`;
  return (
    <nav aria-label="Sections">
      {sections.map(([href, icon, label]) => (
        <Link key={href} href={href} aria-current={href === current ? "page" : undefined}>
          <Icon name={icon} />
          {label}
          {href === "/" && problems > 0 && <span class="count">{problems}</span>}
        </Link>
      ))}
    </nav>
  );
}

function decode(part = "") {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** Keeps an object that a view does not expect from taking the navigation down too. */
function Guard({ children }: { children: ComponentChildren }) {
  const [error] = useErrorBoundary((thrown) => reportError(thrown));
  return error ? (
    <Page title="Something went wrong">
      <Empty icon="bad" title="The console cannot draw this view.">
        {String(error)}
      </Empty>
    </Page>
  ) : (
    children
  );
}

function Shell({ user, readOnly, linkRefused }: User & { linkRefused?: boolean }) {
  // The link may have been for another user than this.
  useEffect(() => {
    if (linkRefused) announce(`That link no longer works. You are still logged in as ${user}.`);
  }, [linkRefused, user]);
  const status = usePoll<Status>("/lite/status", 5);
  const metrics = useSampling(status);
  const [path] = useLocation();
  return (
    <div class={away.value ? "shell stale" : "shell"}>
      <button type="button" class="skip" onClick={() => document.querySelector("h1")?.focus()}>
        Skip to the content
      </button>
      <header>
        <div class="brand">
          <Icon name="logo" />
          <strong>lite</strong>
          <span>{status.data?.localNode?.name ?? location.host}</span>
        </div>
        <Navigation problems={status.data?.problems.length ?? 0} />
        <div class="account">
          <span class="user">{user}</span>
          {readOnly && <span class="badge idle">Read-only</span>}
          <Action label="Log out" allowed>
            {(close) => (
              <Dialog title="Log out?" verb="Log out" close={close} run={() => logOut().then(() => "")}>
                <p>You are logged in as {user}. To come back, you need a new link or a token.</p>
              </Dialog>
            )}
          </Action>
        </div>
      </header>
      <main>
        <div role="alert" class="away">
          {away.value && <p>The server is away. This is the last that it said, and the console keeps trying.</p>}
        </div>
        <Guard key={path.split("/", 5).join("/")}>
          <Switch>
            <Route path="/">
              <Overview status={status} metrics={metrics} />
            </Route>
            <Route path="/workloads" component={Workloads} />
            <Route path="/addresses" component={Addresses} />
            <Route path="/events" component={AllEvents} />
            <Route path="/manifests" component={ManifestsPage} />
            <Route path="/manifests/file" component={FilePage} />
            <Route path="/objects" component={Kinds} />
            <Route path="/objects/:kind">{({ kind }) => <KindTable key={kind} id={decode(kind)} />}</Route>
            <Route path="/objects/:kind/:namespace/:name/:tab?">
              {({ kind, namespace, name, tab }) => (
                <ObjectPage
                  key={`${kind}/${namespace}/${name}`}
                  reference={{ kind: decode(kind), namespace: namespace === "-" ? undefined : decode(namespace), name: decode(name) }}
                  tab={tab}
                  paused={status.data?.manifests?.paused}
                />
              )}
            </Route>
            <Route>
              <Page title="Not found">
                <Empty title="The console has no such page." />
              </Page>
            </Route>
          </Switch>
        </Guard>
        <Toast />
      </main>
    </div>
  );
}

function Console() {
  const now = session.value;
  return <Router base="/console">{now.state === "in" ? <Shell {...now} /> : <Login session={now} />}</Router>;
}

if (navigator.cookieEnabled) followSession();
else session.value = { state: "out", why: "Allow this site's cookies, and open the link again." };
render(<Console />, document.getElementById("console") ?? document.body);
