// These run in a box with a real node. The browser is on another host of that box's network.
import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { act, apply, deployment, expectAccessible, killServer, lite, logIn, phone, startServer, test, visit } from "./fixture";

test.use(phone);

const podOf = (name: string) => {
  lite(`kubectl rollout status deployment ${name} --timeout=2m`);
  return lite(`kubectl get pods -l app=${name} -o jsonpath={.items[0].metadata.name}`);
};

test.beforeAll(() => {
  startServer("--node=local --bind-address=0.0.0.0 --kubelet-arg=container-log-max-size=50Mi");
  apply(
    deployment("till"),
    deployment("chatty", { script: "seq -w 100000; until test -e /tmp/go; do sleep 0.2; done; echo '<b>later</b>'; sleep 1d" }),
    deployment("flaky", { script: "mkdir /dev/shm/ran 2>/dev/null && echo first run && exit 1; echo second run; sleep 1d" }),
    deployment("web", { script: "cd /tmp; echo '<h1>A pod</h1>' >index.html; httpd -f" }),
  );
  lite("kubectl wait deployment till --for=jsonpath={.status.replicas}=1 --timeout=2m");
  apply(deployment("till", { script: "echo no database; exit 3" }));
});
test.afterAll(killServer);

test("a long log is followed, filtered and saved", async ({ page }) => {
  const pod = podOf("chatty");
  await expect.poll(() => lite(`kubectl logs ${pod} --tail=1`)).toBe("100000");
  await page.goto(`${await logIn(page)}/objects/Pod/default/${pod}/logs`);
  await expect(page.locator(".log-foot")).toContainText("the last 2,000 lines · following");
  await page.getByRole("button", { name: "Load earlier lines" }).click();
  await expect(page.locator(".log-foot")).toContainText("100,000 lines · following");
  lite(`kubectl exec ${pod} -- touch /tmp/go`);
  await expect(page.locator(".log-foot")).toContainText("100,001 lines · following");
  const log = page.locator(".log");
  await expect(log.locator("div > div").last()).toHaveText("<b>later</b>");
  await expect(log.locator("div > div").last()).toBeInViewport();
  await page.getByRole("searchbox").fill("054321");
  await expect(log).toHaveText("054321");
  await expectAccessible(page);
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "Download" }).click()]);
  expect(readFileSync(await file.path(), "utf8").split("\n")).toHaveLength(100_002);
});

test("the previous run's log is there too", async ({ page }) => {
  await page.goto(`${await logIn(page)}/objects/Pod/default/${podOf("flaky")}/logs`);
  await expect(page.getByRole("region", { name: "Log" })).toHaveText("second run");
  await page.getByRole("checkbox", { name: "Previous run" }).check();
  await expect(page.getByRole("region", { name: "Log" })).toHaveText("first run");
});

test("a pod's page does not have the console's origin", async ({ page, context }) => {
  const url = await logIn(page);
  const proxy = new URL(`/api/v1/namespaces/default/pods/${podOf("web")}:80/proxy/`, url).href;
  const tab = await context.newPage();
  expect((await tab.request.get(proxy)).status(), "the session must not open the API itself").toBe(401);

  // As for a person whose browser has a credential of its own.
  lite("kubectl create rolebinding proxy --clusterrole edit --serviceaccount default:default");
  await tab.setExtraHTTPHeaders({ Authorization: `Bearer ${lite("kubectl create token default")}` });
  await expect(async () => expect((await tab.goto(proxy))?.status()).toBe(200)).toPass();
  await expect(tab.getByRole("heading", { name: "A pod" })).toBeVisible();
  expect(await tab.evaluate(() => origin)).toBe("null");
  await expect(tab.evaluate(() => localStorage.length)).rejects.toThrow(/sandboxed/);
});

test("a failing site is understood and mended from the link alone", async ({ page }) => {
  await logIn(page);
  await expect(page.getByRole("img", { name: /^CPU peaked/ })).toBeVisible();
  await page
    .getByRole("link", { name: /^Open till/ })
    .first()
    .click();
  await page.getByRole("link", { name: "Read the log" }).click();
  await expect(page.getByRole("region", { name: "Log" })).toHaveText("no database");
  await visit(page, "Workloads");
  await page.getByRole("link", { name: "till" }).click();
  await expect(page.getByText("The container main keeps exiting with code 3.").first()).toBeVisible();
  await expectAccessible(page);
  await act(page, "Roll back");
  await visit(page, "Overview");
  await expect(page.getByText("All is well")).toBeVisible();
});
