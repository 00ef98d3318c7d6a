// Runs the real frameworks against a scripted model on loopback.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { test, type TestContext } from "node:test";

import { ChatOpenAI } from "@langchain/openai";
import { Agent, applyPatchTool, OpenAIProvider, Runner, setTracingDisabled, shellTool } from "@openai/agents";
import { createDeepAgent } from "deepagents";

import { CarrelSandbox } from "../src/deepagents.js";
import { CarrelEditor, CarrelShell } from "../src/openai-agents.js";
import { curl, site, start, workspace } from "./support.js";

/** Gives one reply to each request, and keeps the last request. */
async function model(t: TestContext, replies: object[]): Promise<{ baseURL: string; last: () => unknown }> {
  let last: unknown;
  const host = await site(t, (request, response) => {
    void json(request).then((body) => {
      last = body;
      response.setHeader("content-type", "application/json").end(JSON.stringify(replies.shift()));
    });
  });
  return { baseURL: `http://${host}/v1`, last: () => last };
}

test("deepagents", async (t) => {
  const { work, other } = workspace(t);
  const refused = await site(t);
  const calls = [
    ["write_file", { file_path: `${work}/src/a.py`, content: "print(6 * 8)\n" }],
    ["edit_file", { file_path: `${work}/src/a.py`, old_string: "8", new_string: "7" }],
    ["execute", { command: "python3 src/a.py" }],
    ["grep", { pattern: "6 * 7", path: work }],
    ["read_file", { file_path: `${other}/secret` }],
    ["execute", { command: curl(refused) }],
  ] as const;
  const messages = calls.map(([name, args], i) => ({
    tool_calls: [{ id: `call${String(i)}`, type: "function", function: { name, arguments: JSON.stringify(args) } }],
  }));
  const replies = [...messages, { content: "done" }].map((message, i) => ({
    id: `reply${String(i)}`,
    choices: [{ index: 0, finish_reason: "stop", message: { role: "assistant", content: "", ...message } }],
  }));
  const { baseURL, last } = await model(t, replies);
  const backend = new CarrelSandbox(await start(t, { cwd: work }));
  const scripted = new ChatOpenAI({ model: "scripted", apiKey: "none", maxRetries: 0, configuration: { baseURL } });
  await createDeepAgent({ model: scripted, backend }).invoke({ messages: [{ role: "user", content: "go" }] });

  const sent = (last() as { messages: { role: string; content: unknown }[] }).messages;
  const [, , ran, found, hidden, blocked] = sent.filter((m) => m.role === "tool").map((m) => JSON.stringify(m.content));
  assert.equal(readFileSync("src/a.py", "utf8"), "print(6 * 7)\n");
  assert.match(ran ?? "", /42/);
  assert.match(found ?? "", /src\/a.py/);
  assert.match(hidden ?? "", /not found/);
  assert.match(blocked ?? "", new RegExp(`The sandbox refused: connect .*${refused}.*The user can allow it`));
  const downloads = await backend.downloadFiles(["src/a.py", "src", `${other}/secret`, "\0"]);
  assert.deepEqual(
    downloads.map((download) => download.error),
    [null, "is_directory", "file_not_found", "invalid_path"],
  );
  assert.match((await backend.execute("echo \0")).output, /NUL/);
  assert.deepEqual(await backend.uploadFiles([["/usr/a", Uint8Array.of()]]), [
    { path: "/usr/a", error: "permission_denied" },
  ]);
});

test("the OpenAI Agents SDK", async (t) => {
  setTracingDisabled(true);
  const { work } = workspace(t);
  const refused = await site(t);
  const patch = (operation: object): object => ({ type: "apply_patch_call", operation });
  const items = [
    patch({ type: "create_file", path: "a.py", diff: "+print(6 * 8)\n" }),
    patch({ type: "update_file", path: "a.py", diff: "@@\n-print(6 * 8)\n+print(6 * 7)\n" }),
    { type: "shell_call", action: { commands: ["python3 a.py", curl(refused)] } },
    { type: "shell_call", action: { commands: ["sleep 600"], timeout_ms: 100 } },
    patch({ type: "create_file", path: "/usr/a", diff: "+no\n" }),
    patch({ type: "delete_file", path: "a.py" }),
    { type: "message", role: "assistant", content: [{ type: "output_text", text: "done", annotations: [] }] },
  ];
  const replies = items.map((item, i) => ({
    id: `reply${String(i)}`,
    output: [{ id: `item${String(i)}`, call_id: `call${String(i)}`, status: "completed", ...item }],
  }));
  const { baseURL, last } = await model(t, replies);
  const box = await start(t, { cwd: work });
  const editor = new CarrelEditor(box);
  const tools = [shellTool({ shell: new CarrelShell(box) }), applyPatchTool({ editor })];
  const runner = new Runner({ modelProvider: new OpenAIProvider({ apiKey: "none", baseURL }) });
  assert.equal((await runner.run(new Agent({ name: "coder", model: "scripted", tools }), "go")).finalOutput, "done");

  const sent = (last() as { input: { type?: string }[] }).input.filter((item) => item.type?.endsWith("_output"));
  const [, , ran, late, denied] = sent.map((item) => JSON.stringify(item));
  assert.match(ran ?? "", /"stdout":"42\\n".*The sandbox refused: connect .*"exit_code":22/);
  assert.match(late ?? "", /"type":"timeout"/);
  assert.match(denied ?? "", /"failed".*read-only file system/);
  assert.equal(existsSync("a.py"), false);

  await box.writeFile("old", "1\n");
  await editor.updateFile({ type: "update_file", path: "old", diff: "@@\n-1\n+2\n", moveTo: "b/new" });
  assert.deepEqual([existsSync("old"), readFileSync("b/new", "utf8")], [false, "2\n"]);
});
