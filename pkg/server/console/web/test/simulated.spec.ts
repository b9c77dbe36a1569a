import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, type Page } from "@playwright/test";
import {
  act,
  apply,
  deployment,
  expectAccessible,
  killServer,
  list,
  lite,
  logIn,
  phone,
  startServer,
  test,
  visit,
  writeManifest,
} from "./fixture";

const markup = "<img src=x><b>bold</b>";
const object = (kind: string, name: string, rest: object, apiVersion = "v1") => ({ apiVersion, kind, metadata: { name }, ...rest });
const replicasOf = (name: string) => lite(`kubectl get deployment ${name} -o jsonpath={.spec.replicas}`);

/** Sends a request as the page's own script would, whatever the buttons offer. */
const send = (page: Page, method: string, path: string) =>
  page.evaluate(
    async ({ method, path }) => {
      const headers = { "X-Lite-Console": localStorage.getItem("lite-console-key") ?? "" };
      return (await fetch(`/console/call${path}`, { method, headers })).status;
    },
    { method, path },
  );

const bundle = `${process.env.LITE_DATA_DIR}-bundle`;
const flags = `--node=simulated --manifests-source=${bundle}.tar.gz --manifests-health-timeout=0`;

function publish(revision: string) {
  mkdirSync(bundle, { recursive: true });
  writeFileSync(`${bundle}/${revision}.json`, list(object("ConfigMap", revision, {})));
  lite(`manifests push ${bundle} ${bundle}.tar.gz --revision=${revision}`);
}

test.beforeAll(() => {
  publish("monday");
  const version = {
    ...{ name: "v1", served: true, storage: true },
    schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
    additionalPrinterColumns: [{ name: "Shade", type: "string", jsonPath: ".shade" }],
  };
  const crd = { group: "example.com", scope: "Namespaced", names: { kind: "Lamp", plural: "lamps" }, versions: [version] };
  const paths = [{ path: "/till", pathType: "Prefix", backend: { service: { name: "web", port: { number: 80 } } } }];
  const site = list(
    deployment("web"),
    object("CustomResourceDefinition", "lamps.example.com", { spec: crd }, "apiextensions.k8s.io/v1"),
    object("Lamp", "porch", { shade: markup }, "example.com/v1"),
    object("Ingress", "shop", { spec: { rules: [{ host: "shop.example.com", http: { paths } }] } }, "networking.k8s.io/v1"),
  );
  writeManifest("site.json", site);
  writeManifest("broken.yaml", "apiVersion: v1\nkind: Service\nmetadata: {name: printer}\nspec:\n  ports:\n    - port: 70000\n");
  startServer(`${flags} --https-listen-port=0`);
  const involvedObject = { kind: "Pod", namespace: "default", name: "gone" };
  apply(
    deployment("till"),
    deployment("hungry", { simulate: "oom" }),
    object("Secret", "login", { stringData: { password: "hunter2" } }),
    object("Event", "note", { involvedObject, reason: "Noted", message: markup }),
  );
});
test.afterAll(killServer);

test("a link logs in once, and logging out ends the session on the server", async ({ page, browser, context }) => {
  const link = lite("console");
  await page.goto(link);
  await expect(page.getByText("Needs attention")).toBeVisible();
  expect(page.url()).not.toContain("#");
  expect(await context.cookies()).toMatchObject([{ httpOnly: true, secure: true, sameSite: "Strict" }]);
  await expectAccessible(page);

  const second = await browser.newPage();
  await second.goto(link);
  await expect(second.getByText("This link has expired or has been used")).toBeVisible();
  await expectAccessible(second);

  await page.goto(link);
  await expect(page.getByText("That link no longer works. You are still logged in as")).toBeVisible();

  const copy = await browser.newPage({ storageState: await context.storageState() });
  await copy.goto(page.url());
  await expect(copy.getByText("Needs attention")).toBeVisible();
  await act(page, "Log out");
  await expect(page.getByText("You have logged out.")).toBeVisible();
  await expect(copy.getByText("Your session has ended.")).toBeVisible();
  await Promise.all([second.close(), copy.close()]);
});

test.describe("on a phone", () => {
  test.use(phone);

  test("every view shows the site, as text", async ({ page }) => {
    const url = await logIn(page);
    await expect(page.getByText(/broken.yaml:6: .*70000/)).toBeVisible();
    await expectAccessible(page);
    await page.getByRole("link", { name: "Open the manifests" }).click();
    await expect(page.getByText("Line 6 · Service/default/printer")).toBeVisible();
    await expectAccessible(page);
    await page.getByRole("link", { name: "site.json" }).click();
    await page.getByRole("link", { name: "porch" }).click();
    await page.getByRole("link", { name: "YAML" }).click();
    await expect(page.getByText(`shade: ${markup}`)).toBeVisible();
    await expectAccessible(page);
    await page.getByRole("link", { name: "Lamp" }).click();
    await expect(page.getByRole("columnheader", { name: "Shade" })).toBeVisible();
    await expect(page.getByRole("cell", { name: markup })).toBeVisible();
    await expectAccessible(page);
    lite("kubectl apply -f -", list(object("Lamp", "hall", { shade: "green" }, "example.com/v1")));
    await expect(page.getByRole("cell", { name: "green" })).toBeVisible();

    await visit(page, "Events");
    await page.getByRole("searchbox").fill("noted");
    await page.reload();
    await expect(page.getByRole("listitem")).toContainText([markup]);
    await expectAccessible(page);
    await visit(page, "Addresses");
    await expect(page.getByRole("link", { name: "shop.example.com" })).toHaveAttribute("href", "http://shop.example.com/till");
    await expectAccessible(page);
    await visit(page, "Workloads");
    await expect(page.getByText("The container main was killed for lack of memory.")).toBeVisible();
    await expectAccessible(page);

    await page.goto(`${url}/objects/Secret/default/login/yaml`);
    await expect(page.getByText("password: (hidden)")).toBeVisible();
    expect(await page.locator("main").innerHTML()).not.toMatch(/hunter2|aHVudGVyMg/);
    await page.getByRole("link", { name: "Summary" }).click();
    await page.getByRole("button", { name: "Show password" }).click();
    await expect(page.getByText("hunter2")).toBeVisible();
  });
});

test("a workload is scaled by keyboard, against its file, and then restarted", async ({ page }) => {
  await page.goto(`${await logIn(page)}/objects/Deployment.apps/default/web`);
  await page.getByRole("button", { name: "Scale" }).press("Enter");
  await expect(page.getByRole("spinbutton")).toBeFocused();
  await page.keyboard.press("ArrowUp");
  await expect(page.getByText(/is declared in .*site.json, so lite undoes this change/)).toBeVisible();
  await expectAccessible(page);
  await page.getByRole("checkbox", { name: "Keep the change" }).press("Space");
  await page.keyboard.press("Enter");
  await expect(page.getByText("2 of 2 ready")).toBeVisible();
  await visit(page, "Overview");
  await page.getByRole("link", { name: "Open web" }).click();
  await expect(page.getByText(/The file applies again in \d+ min/)).toBeVisible();
  await act(page, "Resume");
  await expect(page.getByText("1 of 1 ready")).toBeVisible();

  const pods = page.getByRole("link", { name: /^web-/ });
  await expect(pods).toHaveCount(1);
  const before = await pods.innerText();
  await act(page, "Restart");
  await expect(page.getByRole("link", { name: before })).toHaveCount(0);
  await pods.click();
  await expect(page.getByRole("link", { name: "Open its Deployment" })).toBeVisible();
  await page.getByRole("button", { name: "Delete" }).click();
  await expect(page.getByRole("dialog").getByRole("button", { name: "Delete" })).toBeEnabled();
  expect(lite("kubectl get pods -l app=web -o name")).toContain(await page.getByRole("heading", { level: 1 }).innerText());
  await page.getByRole("dialog").getByRole("button", { name: "Delete" }).click();
  await expect(page.getByText("It does not exist, or no longer does.")).toBeVisible();
});

test("a rollback passes over a restart, and an evicted pod is no fault", async ({ page }) => {
  const reach = (revision: number) =>
    lite(
      `kubectl wait deployment till --for=jsonpath={.metadata.annotations.deployment\\.kubernetes\\.io/revision}=${revision} --timeout=2m`,
    );
  reach(1);
  apply(deployment("till", { simulate: "crash" }));
  reach(2);
  await page.goto(`${await logIn(page)}/objects/Deployment.apps/default/till`);
  await act(page, "Restart");
  await expect(page.getByRole("dialog")).toBeHidden();
  reach(3);
  await page.getByRole("button", { name: "Roll back" }).click();
  await expect(page.getByRole("radio", { name: "Revision 1," })).toBeChecked();
  await expect(page.getByRole("radio")).toHaveCount(1);
  await page.getByRole("dialog").getByRole("button", { name: "Roll back" }).click();
  await expect(page.getByText("1 of 1 ready")).toBeVisible();

  const { name, uid } = JSON.parse(lite("kubectl get pods -l app=till -o json")).items[0].metadata;
  const pod = `pod/${name}`;
  lite(`kubectl annotate ${pod} --overwrite lite.internal/simulate=unready`);
  await expect(page.getByText("0 of 1 ready")).toBeVisible();
  apply(object("Event", "probe", { involvedObject: { namespace: "default", uid }, type: "Warning", message: "port 80 is shut" }));
  await expect(page.getByText(/The last warning, .*: port 80 is shut/)).toBeVisible();
  lite(`kubectl patch ${pod} --subresource=status -p {"status":{"phase":"Failed","reason":"Evicted","message":"full"}}`);
  await expect(page.getByText("Evicted", { exact: true })).toBeVisible();
  await expect(page.locator(".title")).toContainText("1 of 1 ready");
});

test("a source is synced", async ({ page }) => {
  await logIn(page);
  await visit(page, "Manifests");
  await expect(page.getByRole("link", { name: "monday.json" })).toBeVisible();
  publish("tuesday");
  await act(page, "Sync now", "Sync");
  await expect(page.getByText(/^tuesday · sha256:/)).toBeVisible();
  await expect(page.getByRole("link", { name: "tuesday.json" })).toBeVisible();
});

test("a backup is taken, and the downloads are whole archives", async ({ page }) => {
  await logIn(page);
  await act(page, "Take a backup", "Take it");
  await expect(page.getByText(/Took the backup lite-\d+-manual/)).toBeVisible();
  for (const label of ["Download a backup", "Download a report"]) {
    const [file] = await Promise.all([page.waitForEvent("download"), act(page, label, "Download")]);
    expect(file.suggestedFilename()).toMatch(/^lite-.*\.tar\.gz$/);
    expect(execFileSync("tar", ["-tzf", await file.path()], { encoding: "utf8" })).toContain(".json");
  }
});

test("a viewer changes nothing, and reads no Secret", async ({ page }) => {
  const url = await logIn(page, "--read-only");
  await expect(page.getByText("Needs attention")).toBeVisible();
  await expect(page.getByRole("link", { name: "simulated" })).toBeVisible();
  await expect(page.locator("main").getByRole("button")).toHaveCount(0);
  await visit(page, "Workloads");
  await page.getByRole("link", { name: "hungry" }).click();
  await expect(page.getByRole("link", { name: /^hungry-/ })).toBeVisible();
  await expect(page.locator("main").getByRole("button")).toHaveCount(0);
  expect(await send(page, "DELETE", "/apis/apps/v1/namespaces/default/deployments/hungry")).toBe(403);
  expect(await send(page, "GET", "/lite/report")).toBe(403);
  expect(
    lite("kubectl auth can-i --list --no-headers --as lite:viewer").match(/^.*\[.*(create|update|patch|delete|post|\*\]$).*$/gm),
  ).toEqual(Array(3).fill(expect.stringMatching(/^selfsubject/)));
  await page.goto(`${url}/objects/Secret`);
  await expect(page.getByText("You may not see this")).toBeVisible();
});

test("a token logs in with its own rights", async ({ page }) => {
  lite("kubectl create serviceaccount clerk");
  lite("kubectl create rolebinding clerk --clusterrole edit --serviceaccount default:clerk");
  await page.goto(lite("console").replace(/#.*/, "workloads"));
  await page.getByLabel("Kubernetes token").fill("wrong");
  await page.keyboard.press("Enter");
  await expect(page.getByText("The server does not accept this token")).toBeVisible();
  await page.getByLabel("Kubernetes token").fill(lite("kubectl create token clerk"));
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "hungry" }).click();
  await page.getByRole("button", { name: "Scale" }).click();
  await page.getByRole("spinbutton").fill("0");
  await page.getByRole("dialog").getByRole("button", { name: "Scale" }).click();
  await expect(page.getByText("Scaled to 0", { exact: true })).toBeVisible();
  expect(replicasOf("hungry")).toBe("0");
  await visit(page, "Overview");
  await page.getByRole("link", { name: "See your workloads" }).click();
  await expect(page.getByRole("link", { name: "web" })).toBeVisible();
  // What is being typed outlasts a redrawing, and then holds for the next view.
  await page.getByLabel("Namespace").fill("other");
  apply(deployment("news"));
  await expect(page.getByRole("link", { name: "news" })).toBeVisible();
  await page.keyboard.press("Enter");
  await visit(page, "Events");
  await expect(page.getByText(/cannot list resource "events" .* namespace "other"/)).toBeVisible();
  expect(lite("console --log-out-all")).toMatch(/^ended \d+ session/);
  await expect(page.getByText("Your session has ended.")).toBeVisible();
});

test("the page outlasts a power cut, until the console is disabled", async ({ page }) => {
  const storage = createServer((_, answer) => answer.writeHead(403).end()).unref();
  await once(storage.listen(0, "127.0.0.1"), "listening");
  const endpoint = `127.0.0.1:${(storage.address() as AddressInfo).port}`;
  const recipient = "--backup-recipient=age134evuactf465cczgrvtwrwl93sjcs0s7h47j3qn6n76g5lwjldzss5xqwx";
  const s3 = `--etcd-s3-bucket=site --etcd-s3-endpoint=${endpoint} --etcd-s3-insecure --etcd-s3-access-key=a --etcd-s3-secret-key=b`;
  const url = await logIn(page);
  const again = `${flags} --https-listen-port=${new URL(url).port}`;
  await visit(page, "Workloads");
  await expect(page.getByRole("link", { name: "web" })).toBeVisible();
  await killServer();
  await expect(page.getByText("The server is away.")).toBeVisible();
  await expect(page.getByRole("link", { name: "web" })).toBeVisible();
  rmSync(`${process.env.LITE_DATA_DIR}/db/state.db-wal`);
  startServer(`${again} ${recipient} ${s3}`);
  apply(deployment("later"));
  await expect(page.getByRole("link", { name: "later" })).toBeVisible();
  await expect(page.getByText("The server is away.")).toBeHidden();

  await visit(page, "Overview");
  await expect(page.getByText(/writes were lost/i)).toBeVisible();
  await act(page, "Acknowledge the loss", "Acknowledge");
  await expect(page.getByText(/writes were lost/i)).toBeHidden();
  await act(page, "Send one to S3", "Send");
  await expect(page.getByRole("dialog").getByRole("alert")).toBeVisible();
  await expect(page.getByText("None yet. The last try failed.")).toBeVisible();

  await killServer();
  startServer(`${again} --disable=console`);
  expect(() => lite("console")).toThrow(/this server has no console/);
  expect((await page.request.get(`${url}/`)).status()).toBe(401);
});
