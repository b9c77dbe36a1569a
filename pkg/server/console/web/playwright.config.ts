import { defineConfig } from "@playwright/test";

// `go test ./test/console` sets these variables.
export default defineConfig({
  testDir: "test",
  outputDir: process.env.OUTPUT_DIR ?? "../../../../bin/console-tests",
  reporter: "list",
  workers: 1,
  maxFailures: 1,
  // Far above any expected time: tests wait for conditions.
  timeout: 300_000,
  expect: { timeout: 90_000 },
  use: {
    ignoreHTTPSErrors: true,
    actionTimeout: 90_000,
    launchOptions: { executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium-headless-shell" },
  },
});
