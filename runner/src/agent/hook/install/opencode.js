// Written by `donegate hook install opencode`, and removed by `donegate hook uninstall opencode`.
// OpenCode has no stop hook, so this plug-in calls donegate when a session becomes idle, and submits a refusal as a prompt.
import { execFile } from "node:child_process";
import { isMainThread } from "node:worker_threads";

// Global, since OpenCode loads a plug-in again after disposing of it, and can load both the user's and the project's.
const sessions = (globalThis[Symbol.for("donegate.sessions")] ??= new Map());

function runHook(payload) {
  const [{ command, timeout }] = settings.hooks[payload.hook_event_name];
  return new Promise((resolve, reject) => {
    const onExit = (error, stdout) => (error ? reject(error) : resolve(stdout));
    const child = execFile("/bin/sh", ["-c", command], { timeout: timeout * 1000 }, onExit);
    // The command exits without reading if donegate is not installed.
    child.stdin.on("error", () => {}).end(JSON.stringify(payload));
  }).then((stdout) => JSON.parse(stdout || "{}"));
}

export async function DonegatePlugin({ client, directory }) {
  const pendingGates = new Set();
  let isDisposed = false;

  async function showNotice(message) {
    // The terminal interface runs plug-ins in a worker thread, and standard error would corrupt its screen.
    if (isMainThread) console.error(message);
    if (!isDisposed) await client.tui.showToast({ body: { message, variant: "warning", duration: 60_000 } });
  }

  const reportError = (error) => showNotice(`donegate: could not evaluate, so nothing is verified: ${error}`).catch(() => {});

  // Returns the feedback of a refusal.
  async function sendEvent(session, eventName, fields) {
    const permission_mode = session.prompt.agent === "plan" ? "plan" : "default";
    const reply = await runHook({ hook_event_name: eventName, session_id: session.id, cwd: directory, permission_mode, ...fields });
    const notice = reply.stopReason ?? reply.systemMessage;
    if (notice) await showNotice(notice);
    return reply.reason;
  }

  async function handlePrompt(id, { message, parts }) {
    const isNew = !sessions.has(id);
    if (isNew) {
      const { data } = await client.session.get({ path: { id }, throwOnError: true });
      sessions.set(id, { id, isSubagent: Boolean(data.parentID) });
    }
    const session = sessions.get(id);
    const text = parts.map((part) => part.text).join("\n");
    session.prompt = message;
    session.response = session.lastText = undefined;
    if (session.isSubagent || text === session.feedback) return;
    if (isNew) await sendEvent(session, "SessionStart", { source: "startup" });
    // A background task reports back in a synthetic prompt.
    await sendEvent(session, "UserPromptSubmit", { prompt: text, source: parts.every((part) => part.synthetic) ? "system" : undefined });
  }

  // A turn that was aborted or failed, or whose permission request was rejected, is not a stop.
  const hasFinished = ({ response }) => response?.finish && response.finish !== "tool-calls" && !response.error;

  async function gateStops(session) {
    while (hasFinished(session)) {
      session.response = undefined;
      session.feedback = await sendEvent(session, "Stop", { last_assistant_message: session.lastText });
      if (!session.feedback) return;
      const { agent, model } = session.prompt;
      const body = { agent, model, variant: model.variant, parts: [{ type: "text", text: session.feedback }] };
      const { data } = await client.session.prompt({ path: { id: session.id }, body, throwOnError: true });
      session.response = data.info;
    }
  }

  return {
    "chat.message": ({ sessionID }, prompt) => handlePrompt(sessionID, prompt).catch(reportError),

    async event({ event: { type, properties } }) {
      const { info, part } = properties ?? {};
      const session = sessions.get((info ?? part ?? properties)?.sessionID);
      if (!session || session.isSubagent) return;
      if (type === "message.updated" && info.role === "assistant") session.response = info;
      if (type === "message.part.updated" && part.type === "text" && part.time?.end) session.lastText = part.text;
      if (type === "session.idle" && !session.gate) {
        const gate = (session.gate = gateStops(session).catch(reportError));
        pendingGates.add(gate);
        await gate;
        pendingGates.delete(gate);
        session.gate = undefined;
      }
    },

    // `opencode run` disposes of its plug-ins at the first stop, and exits when this returns.
    async dispose() {
      isDisposed = true;
      await Promise.all(pendingGates);
    },
  };
}
