// Tests `carrel mcp` with the official client.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { test, type TestContext } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { binary } from "../src/binary.js";
import { curl, eventually, findSleeper, site, sleeper, workspace } from "./support.js";

type Call = (name: string, args: Record<string, unknown>, signal?: AbortSignal) => Promise<string>;

/** A call returns the result's text, behind "ERROR " if it is one. */
async function connect(t: TestContext, ...flags: string[]): Promise<{ client: Client; call: Call }> {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: binary(), args: ["mcp", ...flags] }));
  t.after(() => client.close());
  const call: Call = async (name, args, signal) => {
    const result = await client.callTool({ name, arguments: args }, undefined, { signal });
    return (result.isError ? "ERROR " : "") + (result.content as { text: string }[]).map((part) => part.text).join();
  };
  return { client, call };
}

test("the tools work in one sandbox", async (t) => {
  const { work } = workspace(t);
  const { client, call } = await connect(t, "-p", "default");
  assert.ok(client.getInstructions()?.includes(work));
  await client.ping();
  const names = (await client.listTools()).tools.map((tool) => tool.name);
  assert.deepEqual(names, ["run_command", "run_code", "read_file", "write_file", "list_directory"]);

  assert.equal(await call("write_file", { path: "a/b.txt", content: "é" }), "Wrote 2 bytes.");
  assert.equal(readFileSync("a/b.txt", "utf8"), "é");
  assert.equal(await call("run_command", { command: "cd a; ln -s b.txt c; mkdir d" }), "[Exit status 0.]");
  assert.equal(
    await call("run_command", { command: "cat c; echo 1 >&2; echo 2; exit 3" }),
    "ERROR é1\n2\n[Exit status 3.]",
  );
  assert.equal(await call("list_directory", { path: "a" }), "b.txt (2 bytes)\nc -> b.txt\nd/\n");
  const python = "open('/tmp/n', 'w').write(str(6 * 7))";
  assert.equal(await call("run_code", { language: "python", code: python }), "[Exit status 0.]");
  assert.equal(await call("read_file", { path: "/tmp/n" }), "42");
  const javascript = "console.log(require('fs').readFileSync('/tmp/n', 'utf8'))";
  assert.equal(await call("run_code", { language: "javascript", code: javascript }), "42\n[Exit status 0.]");
});

test("the model is told what was refused, and why", async (t) => {
  const { other } = workspace(t);
  const [allowed, refused] = [await site(t), await site(t)];
  const { call } = await connect(t, "--allow", allowed);
  assert.equal(await call("run_command", { command: curl(allowed) }), "a page\n[Exit status 0.]");
  const connection = await call("run_command", { command: `${curl(refused)} || true` });
  assert.match(
    connection,
    new RegExp(`refused: connect ${refused} \\(not in network.allow\\). The user can allow it: .+`),
  );
  assert.match(await call("run_command", { command: `cat ${other}/secret` }), /refused: read .*\/other\/secret \(/);
  assert.match(await call("read_file", { path: `${other}/secret` }), /^ERROR .*no such file.*; .*read/);
  assert.match(await call("write_file", { path: "/usr/new", content: "" }), /^ERROR .*; .*write/);
  const granted = await connect(t, "--read", other);
  assert.equal(await granted.call("read_file", { path: `${other}/secret` }), "hidden");
});

test("a timeout and a cancellation kill the command", async (t) => {
  workspace(t);
  const { call } = await connect(t);
  const controller = new AbortController();
  const cancelled = assert.rejects(call("run_command", { command: sleeper }, controller.signal));
  await eventually(() => existsSync("started"));
  controller.abort();
  await cancelled;
  assert.equal(await call("run_command", { command: findSleeper }), "ERROR [Exit status 1.]");
  const late = await call("run_command", { command: sleeper, timeout_seconds: 0.2 });
  assert.equal(late, "ERROR [Exit status 124. Killed by the sandbox: time.]");
});

test("long text is cut, and bad arguments lose nothing", async (t) => {
  workspace(t);
  const { call } = await connect(t);
  const output = await call("run_command", { command: "seq 200000" });
  assert.ok(output.length < 66_000);
  assert.match(output, /^1\n2\n.*\[\d+ bytes are left out.\].*\n200000\n\[Exit status 0.\]$/s);
  writeFileSync("long", "x" + "é".repeat(40_000));
  assert.ok((await call("read_file", { path: "long" })).endsWith("é\n[The file goes on at offset 65535.]"));
  assert.equal(await call("read_file", { path: "long", offset: 65535 }), "é".repeat(7233));
  writeFileSync("binary", Uint8Array.of(255));
  assert.match(await call("read_file", { path: "binary" }), /^ERROR this is not UTF-8/);

  assert.match(await call("write_file", { path: "long", contents: "x" }), /^ERROR .*no argument "contents"/);
  assert.match(await call("write_file", { path: "long", content: null }), /^ERROR .*needs the argument "content"/);
  assert.match(await call("write_file", { path: "long", content: 1 }), /^ERROR .*wrong type/);
  assert.equal(readFileSync("long").length, 80_001);
  await assert.rejects(call("grant", {}), /there is no tool "grant"/);
});

test("bad lines get errors, and a bad profile stops the start", (t) => {
  workspace(t);
  const input = 'oops\n[]\n\n{"id":1,"method":"x"}\r\n{"method":"x"}\n{"id":"a","method":"ping"}\n';
  const served = spawnSync(binary(), ["mcp"], { input, encoding: "utf8" });
  const replies = served.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line) as { error?: { code: number } });
  assert.deepEqual(
    [served.status, ...replies.map((reply) => reply.error?.code)],
    [0, -32700, -32600, -32601, undefined],
  );
  const refused = spawnSync(binary(), ["mcp", "-p", "./missing.yaml"], { encoding: "utf8" });
  assert.deepEqual([refused.status, refused.stdout], [125, ""]);
  assert.match(refused.stderr, /missing.yaml/);
});
