import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { test as base, expect, type Page } from "@playwright/test";
import axe from "axe-core";

const binary = process.env.LITE_BINARY ?? "lite";
const dir = process.env.LITE_DATA_DIR;

export const phone = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

/** Runs a verb, which must succeed. It blocks Playwright's own timers, so it has one. */
export const lite = (args: string, input?: string) =>
  execFileSync(binary, args.split(" "), { input, encoding: "utf8", stdio: "pipe", timeout: 150_000 }).trim();

export const list = (...items: object[]) => JSON.stringify({ apiVersion: "v1", kind: "List", items });
export const apply = (...items: object[]) => lite("kubectl apply -f -", list(...items));

export function writeManifest(name: string, text: string) {
  mkdirSync(`${dir}/manifests`, { recursive: true, mode: 0o700 });
  writeFileSync(`${dir}/manifests/${name}`, text);
}

export function deployment(name: string, { script = "sleep 1d", replicas = 1, simulate = "ready" } = {}) {
  const labels = { app: name };
  const containers = [{ name: "main", image: "busybox:1.37", command: ["sh", "-c", script] }];
  const template = {
    metadata: { labels, annotations: { "lite.internal/simulate": simulate } },
    spec: { containers, terminationGracePeriodSeconds: 0 },
  };
  const spec = { replicas, selector: { matchLabels: labels }, strategy: { type: "Recreate" }, template };
  return { apiVersion: "apps/v1", kind: "Deployment", metadata: { name }, spec };
}

let server: ChildProcess | undefined;
process.on("exit", () => server?.kill("SIGKILL"));

export function startServer(flags: string) {
  server = spawn(binary, ["server", "--log-level=warn", ...flags.split(" ")], { stdio: ["ignore", "inherit", "inherit"] });
  try {
    lite("status --wait");
  } catch (error) {
    const degraded = 3;
    if ((error as { status?: number }).status !== degraded) throw error;
  }
}

export async function killServer() {
  if (server?.kill("SIGKILL")) await once(server, "exit");
}

/** Opens a new link, and returns the console's URL. */
export async function logIn(page: Page, flags = "") {
  const link = lite(`console ${flags}`.trim());
  await page.goto(link);
  await expect(page.getByRole("heading", { name: "Overview" })).toBeVisible();
  return link.replace(/\/#.*/, "");
}

export const visit = (page: Page, name: string) => page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name }).click();

/** Presses an action's button, and then the one that confirms. */
export async function act(page: Page, label: string, verb = label) {
  await page.getByRole("button", { name: label }).click();
  await page.getByRole("dialog").getByRole("button", { name: verb }).click();
}

/** The view must pass axe's rules in both schemes, and fit the screen. */
export async function expectAccessible(page: Page) {
  await expect(page.getByText("Loading…")).toHaveCount(0);
  await page.evaluate(`window.axe || (() => {${axe.source}})()`);
  for (const [colorScheme, options] of [["dark", { runOnly: ["color-contrast"] }] as const, ["light", {}] as const]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate<axe.AxeResults>(`axe.run(${JSON.stringify({ ...options, resultTypes: ["violations"] })})`);
    expect(violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`))).toEqual([]);
  }
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(page.viewportSize()?.width ?? 0);
}

/** Every test also fails on an exception, a breach of the policy, or a request to another host. */
export const test = base.extend({
  page: async ({ page }, use) => {
    const faults: string[] = [];
    const hosts = new Set<string>();
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith("http") && hosts.add(new URL(request.url()).host));
    await use(page);
    expect(faults).toEqual([]);
    expect(hosts.size).toBeLessThan(2);
  },
});
