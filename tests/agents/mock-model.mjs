// Usage: node mock-model.mjs STEPS_JSON COMMAND...
//
// Serves a scripted model on loopback port 8099, in the Responses, Gemini, Chat Completions or Messages wire format, while
// COMMAND runs. A step is {text}, {shell, args?} or {tool, namespace?, args}; after the last, the model replies "done".
// Steps with `subagent: true` are for the conversation whose prompt has SUBAGENT_MARKER.
// Prints one JSON object: the command's exit code and output, and the new input of each request of the main conversation.
import { spawn } from "node:child_process";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";

// Bounds a run in which the stop hook always blocks the agent.
const MAX_REQUESTS = 40;
const SUBAGENT_MARKER = "subagent-task";

const [stepsJson, program, ...args] = process.argv.slice(2);
const allSteps = JSON.parse(stepsJson);
const main = { steps: allSteps.filter((step) => !step.subagent), inputs: [] };
const subagent = { steps: allSteps.filter((step) => step.subagent), inputs: [] };
let requestCount = 0;

function buildResponsesEvents(step, id) {
  const call = step.shell ? { tool: "exec_command", args: { cmd: step.shell, login: false } } : step;
  const item = call.tool
    ? { type: "function_call", call_id: id, name: call.tool, namespace: call.namespace, arguments: JSON.stringify(call.args) }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text: step.text }] };
  return [{ type: "response.output_item.done", item }, { type: "response.completed", response: { id } }];
}

function buildGeminiEvents(step) {
  const call = step.shell ? { tool: "run_shell_command", args: { command: step.shell } } : step;
  const part = call.tool ? { functionCall: { name: call.tool, args: call.args } } : { text: step.text };
  return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
}

function buildChatEvents(step, id, tools) {
  const shellTool = tools?.map((tool) => tool.function.name).find((name) => /^(bash|run_shell_command)$/i.test(name));
  const call = step.shell ? { tool: shellTool, args: { command: step.shell, description: "step" } } : step;
  const delta = call.tool
    ? { tool_calls: [{ index: 0, id, type: "function", function: { name: call.tool, arguments: JSON.stringify(call.args) } }] }
    : { content: step.text };
  const choice = { index: 0, delta: { role: "assistant", ...delta }, finish_reason: call.tool ? "tool_calls" : "stop" };
  return [{ id, object: "chat.completion.chunk", created: 0, model: "mock", choices: [choice] }];
}

function buildMessagesEvents(step, id) {
  const call = step.shell ? { tool: "Bash", args: { command: step.shell, ...step.args } } : step;
  const [block, delta] = call.tool
    ? [{ type: "tool_use", id, name: call.tool, input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(call.args) }]
    : [{ type: "text", text: "" }, { type: "text_delta", text: step.text }];
  const usage = { input_tokens: 1, output_tokens: 1 };
  return [
    { type: "message_start", message: { id, type: "message", role: "assistant", model: "mock", content: [], usage } },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call.tool ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

const ENDPOINTS = [
  ["/v1/responses", buildResponsesEvents],
  [":streamGenerateContent", buildGeminiEvents],
  ["/v1/chat/completions", buildChatEvents],
  ["/v1/messages", buildMessagesEvents],
];

// Records the request's new input, and returns the next step of its conversation.
function takeStep(body) {
  // A request without tools is a side request, such as for the session's title.
  if (!body.tools?.length) return { text: "title" };
  const messages = body.input ?? body.contents ?? body.messages;
  const isOutput = (message) => ["assistant", "model"].includes(message.role) || message.type === "function_call";
  const prompt = messages.slice(0, messages.some(isOutput) ? messages.findIndex(isOutput) : undefined);
  const { steps, inputs } = JSON.stringify(prompt).includes(SUBAGENT_MARKER) ? subagent : main;
  const input = messages.slice(messages.findLastIndex(isOutput) + 1);
  const index = inputs.push(JSON.stringify(input)) - 1;
  return steps[index] ?? { text: `done ${index}` };
}

const server = createServer(async (request, response) => {
  const [path] = request.url.split("?");
  const [, buildEvents] = ENDPOINTS.find(([suffix]) => path.endsWith(suffix)) ?? [];
  if (request.method !== "POST" || !buildEvents || ++requestCount > MAX_REQUESTS) {
    return response.writeHead(400).end();
  }
  const id = `call-${requestCount}`;
  const body = await json(request);
  const formatEvent = (event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(buildEvents(takeStep(body), id, body.tools).map(formatEvent).join(""));
});

server.listen(8099, "127.0.0.1", async () => {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"], timeout: 180_000 });
  const exited = new Promise((resolve) => child.on("close", resolve));
  const [stdout, stderr, code] = await Promise.all([text(child.stdout), text(child.stderr), exited]);
  console.log(JSON.stringify({ code, stdout, stderr, model_inputs: main.inputs }));
  server.close();
  server.closeAllConnections();
});
