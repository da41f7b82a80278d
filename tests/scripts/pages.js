// Does in Chromium what a person does: signs in, finds a flaky test, approves its lease and gives feedback.
import { chromium, expect as impatient } from "@playwright/test";

const expect = impatient.configure({ timeout: 60000 });
const [name, hostile] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-background-networking"],
});
const page = await browser.newPage({ baseURL: process.env.FLAKELINE_URL });
const complaints = [];
page.on("dialog", (dialog) => complaints.push(dialog.message()));
page.on("console", (said) => said.text().includes("Content Security") && complaints.push(said.text()));
const follow = (words) => page.getByRole("link", { name: words, exact: true }).first().click();
const press = (words) => page.getByRole("button", { name: words, exact: true }).click();

async function showsAsText() {
  await expect(page.locator("main")).toContainText(hostile);
  await expect(page.locator("script, main img, a[href^=javascript]")).toHaveCount(0);
}

await page.goto("/tests");
await page.getByLabel("Token").fill("a guess");
await page.keyboard.press("Enter");
await expect(page.getByRole("alert")).toBeVisible();
await page.getByLabel("Token").fill(process.env.FLAKELINE_TOKEN);
await page.keyboard.press("Enter");
await showsAsText();

await page.getByLabel("Search").fill("TOTAL");
await page.getByLabel("State").selectOption("flaky");
await press("Show");
await expect(page.locator("tbody tr")).toHaveCount(1);
await follow(name);
await press("Approve");
await expect(page.getByRole("heading", { name: "Lease active, ends in 14 days" })).toBeVisible();
await press("wrong label");
await expect(page.getByRole("status")).toBeVisible();

await follow("Quarantine");
await showsAsText();
await page.getByLabel("Reason").fill("The fix is in review");
await press("Extend");
await follow("Overview");
await showsAsText();
await follow(hostile);
await showsAsText();
await follow("main");
await showsAsText();
await page.setViewportSize({ width: 360, height: 700 });
expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);

await press("Sign out");
await page.goto("/");
await expect(page.getByLabel("Token")).toBeVisible();
expect(complaints).toEqual([]);
await browser.close();
