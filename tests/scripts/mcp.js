// Calls every tool of `flakeline mcp` with the protocol's own TypeScript client, and prints the answers.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const calls = {
  list_flaky_tests: {},
  explain_failure: { test: "test_total" },
  get_evidence_bundle: { test: "test_total" },
  propose_quarantine: { test: "test_total", reason: "It loses the basket", author: "healer" },
  submit_proposal: { kind: "repair", title: "Wait for the basket", author: "healer", pr: "12", test: "test_total" },
};
const client = new Client({ name: "tests", version: "1" });
await client.connect(new StdioClientTransport({ command: process.argv[2], args: ["mcp"], env: process.env }));
const answers = {};
for (const { name } of (await client.listTools()).tools) {
  answers[name] = await client.callTool({ name, arguments: calls[name] });
}
answers.unknown = await client.callTool({ name: "explain_failure", arguments: { test: "no such test" } });
await client.close();
console.log(JSON.stringify(answers));
