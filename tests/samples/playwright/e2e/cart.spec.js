import { appendFileSync, statSync } from "node:fs";
import { expect, test } from "@playwright/test";

test.beforeEach(() => {
  appendFileSync(process.env.RAN_FILE ?? "/dev/null", `${test.info().title}\n`);
});

test("steady", () => {
  expect([]).toHaveLength(0);
});

test("total", () => {
  expect(process.env.REGRESSION ? 41 : 42).toBe(42);
});

test("flaky", async ({ page }) => {
  appendFileSync(process.env.ATTEMPTS_FILE, ".");
  const isLate = statSync(process.env.ATTEMPTS_FILE).size <= Number(process.env.FLAKY_FAILURES);
  await page.setContent(`<p role="status">${isLate ? "Loading" : "In stock"}</p>`);
  expect(await page.getByRole("status").textContent()).toBe("In stock");
});
