export default {
  testDir: "e2e",
  workers: 1,
  reporter: [["line"], ["json", { outputFile: "report.json" }]],
  projects: [{ name: "chromium" }],
  use: { launchOptions: { executablePath: process.env.CHROMIUM } },
};
