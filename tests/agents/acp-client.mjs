// Usage: node acp-client.mjs PROMPT CONDITION COMMAND...
//
// Sends one prompt to an Agent Client Protocol server, as an editor does, and grants each permission that it requests.
// Stays connected until the shell command CONDITION succeeds, since Kimi runs its stop hook after it has answered the prompt.
import { spawn, spawnSync } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

const [prompt, condition, program, ...args] = process.argv.slice(2);
const server = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
const responses = new EventEmitter();
const sendMessage = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);

createInterface({ input: server.stdout }).on("line", (line) => {
  const { id, method, params, result, error } = JSON.parse(line);
  if (error) throw new Error(JSON.stringify(error));
  if (!method) responses.emit(id, result);
  if (method === "session/request_permission") {
    const { optionId } = params.options.find((option) => option.kind === "allow_once");
    sendMessage({ id, result: { outcome: { outcome: "selected", optionId } } });
  }
});

async function sendRequest(method, params) {
  sendMessage({ id: method, method, params });
  return (await once(responses, method))[0];
}

await sendRequest("initialize", { protocolVersion: 1, clientCapabilities: {} });
const { sessionId } = await sendRequest("session/new", { cwd: process.cwd(), mcpServers: [] });
await sendRequest("session/prompt", { sessionId, prompt: [{ type: "text", text: prompt }] });
while (spawnSync(condition, { shell: true }).status !== 0) await setTimeout(200);
server.stdin.end();
