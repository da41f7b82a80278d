// A small app for browser tests. It serves pages.json, in its "before" or "after" state.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { test as base } from "@playwright/test";

const pages = JSON.parse(readFileSync("pages.json"));
const isAfter = process.env.PHASE === "after";

// The element after the page's comment is the one that its test means.
const script = `<script>
  const comment = document.createTreeWalker(document.body, NodeFilter.SHOW_COMMENT).nextNode();
  for (const kind of ["click", "input"]) {
    comment?.nextElementSibling.addEventListener(kind, () => { document.title = "hit"; });
  }
</script>`;

function answer(request, response) {
  const page = pages[request.url.slice(1)];
  if (request.url.startsWith("/api/")) {
    const isDown = isAfter && request.url === "/api/stock";
    const isSlow = isAfter && request.url === "/api/slow";
    return isSlow || response.writeHead(isDown ? 503 : 200).end();
  }
  response.writeHead(page ? 200 : 404, { "content-type": "text/html", "set-cookie": "sid=c00k1e5ecret42" });
  response.end(`<!doctype html><title>Shop</title>
    <nav><a href="#home">Home</a> <a href="#orders">Orders</a> <button>Menu</button></nav>
    <main><h1>Shop</h1>${page?.[Number(isAfter)]}</main><footer><a href="#help">Help</a></footer>${script}`);
}

export const test = base.extend({
  baseURL: async ({ browserName: _ }, use) => {
    const server = createServer(answer);
    await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
    await use(`http://127.0.0.1:${server.address().port}`);
    server.closeAllConnections();
    server.close();
  },
});
