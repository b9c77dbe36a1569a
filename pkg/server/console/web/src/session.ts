// The session, as the page knows it. Its other half is a cookie, which no script can read.
import { signal } from "@preact/signals";

export interface User {
  user: string;
  readOnly: boolean;
}

export type Session = { state: "unknown" } | { state: "out"; why?: string } | ({ state: "in"; linkRefused?: boolean } & User);

export const session = signal<Session>({ state: "unknown" });

/** Set while the server does not answer. */
export const away = signal(false);

const storageKey = "lite-console-key";

// Storage, unlike a cookie, is private to this port. The server wants the header even before there is a key.
export const keyHeader = () => ({ "X-Lite-Console": localStorage.getItem(storageKey) ?? "none" });

function ask(method: string, body?: object) {
  const headers = keyHeader();
  return fetch("/console/session", { method, headers, body: JSON.stringify(body), redirect: "error", signal: AbortSignal.timeout(25_000) });
}

export function forget(why?: string) {
  localStorage.removeItem(storageKey);
  session.value = { state: "out", why };
}

export const expire = () => forget("Your session has ended. Log in again to go on where you were.");

/** Throws the server's reason for a refusal, and a TypeError or a DOMException if the server is away. */
export async function logIn(credential: { code: string } | { token: string }) {
  const answer = await ask("POST", credential);
  if (!answer.ok) throw new Error((await answer.text()).trim());
  const { key, ...user }: User & { key: string } = await answer.json();
  localStorage.setItem(storageKey, key);
  session.value = { state: "in", ...user };
}

export async function logOut() {
  const answer = await ask("DELETE");
  if (!answer.ok && answer.status !== 401) throw new Error(await answer.text());
  forget("You have logged out.");
}

export const isAway = (error: unknown): boolean => error instanceof TypeError || error instanceof DOMException;

async function resume(code: string | undefined) {
  let refusal: string | undefined;
  try {
    if (code) return await logIn({ code });
  } catch (error) {
    if (isAway(error)) throw error;
    refusal = (error as Error).message;
  }
  // A link that is opened twice finds the session that it began.
  const hadKey = localStorage.getItem(storageKey) !== null;
  const answer = hadKey ? await ask("GET") : undefined;
  if (answer?.ok) session.value = { state: "in", linkRefused: !!refusal, ...((await answer.json()) as User) };
  else if (hadKey && !refusal) expire();
  else forget(refusal);
}

async function begin() {
  const code = /^#login=(\w+)$/.exec(location.hash)?.[1];
  if (code) history.replaceState(null, "", location.pathname + location.search);
  session.value = { state: "unknown" };
  for (;;) {
    try {
      await resume(code);
      away.value = false;
      return;
    } catch {
      away.value = true;
      await new Promise((done) => setTimeout(done, 2000));
    }
  }
}

/** Follows the link that opened the page, any that is pasted later, and what other tabs do. */
export function followSession() {
  addEventListener("hashchange", () => location.hash.startsWith("#login=") && begin());
  addEventListener("storage", (event) => event.key === storageKey && begin());
  begin();
}
