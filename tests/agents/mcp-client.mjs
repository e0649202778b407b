// Usage: node mcp-client.mjs PACKAGES_DIRECTORY REVISION CLIENT_NAME SERVER...
//
// Connects the official MCP client to SERVER and prints the negotiated revision. Then each
// line of input is a request, {list: true} or {name, arguments, _meta?}, and gets a one-line response:
// {result or error, progress, listChanges}. A call with `inBackground` gets its response after {cancel: true}.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [packagesDirectory, revision, name, command, ...args] = process.argv.slice(2);
const require = createRequire(`${packagesDirectory}/`);
const { Client } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const options = revision >= "2026" ? { versionNegotiation: { mode: { pin: revision } } } : { supportedProtocolVersions: [revision] };
const client = new Client({ name, version: "1" }, options);
let listChanges = 0;
client.setNotificationHandler("notifications/tools/list_changed", () => listChanges++);
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
console.log(JSON.stringify(client.getNegotiatedProtocolVersion()));

const backgroundAbort = new AbortController();
async function sendRequest({ list, inBackground, ...call }) {
  const progress = [];
  const options = { onprogress: (notification) => progress.push(notification), signal: inBackground && backgroundAbort.signal, timeout: 120_000 };
  const outcome = await (list ? client.listTools() : client.callTool(call, options)).then(
    (result) => ({ result }),
    ({ code, message }) => ({ error: { code, message } }),
  );
  console.log(JSON.stringify({ ...outcome, progress, listChanges }));
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  if (request.cancel) backgroundAbort.abort();
  else sendRequest(request);
}
await client.close();
