import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { binary } from "../src/binary.js";
import { Sandbox, Server, ServerLostError } from "../src/index.js";
import { awaitSleeper, eventually, sleeper, start, workspace } from "./support.js";

function isRunning(id: string): boolean {
  return execFileSync(binary(), ["ps", "--json"]).includes(id);
}

test("a dead server fails every call", async (t) => {
  const { other } = workspace(t);
  const server = new Server(["sh", "-c", 'echo $$ >"$1/pid"; exec "$0" serve', binary(), other]);
  await using box = await Sandbox.start({ server });
  const child = await box.spawn(["sleep", "600"]);
  const calls = [box.run(sleeper), box.wait(), child.wait(), text(child.stdout)];
  const failures = calls.map((call) => assert.rejects(call, ServerLostError));
  await box.run(awaitSleeper);
  process.kill(Number(readFileSync(`${other}/pid`)), "SIGKILL");
  await Promise.all(failures);
  await assert.rejects(box.readFile("started"), /exited with SIGKILL/);
});

test("the shared server is replaced once it is gone", async (t) => {
  workspace(t);
  const box = await Sandbox.start();
  await Server.shared().close();
  assert.equal(isRunning(box.id), false);
  await assert.rejects(box.run("true"), /closed/);
  assert.equal((await (await start(t)).run("true")).status, 0);
});

test("a launcher that fails says why", async () => {
  for (const [command, message] of [
    [["sh", "-c", "echo no route >&2; exit 7"], /status 7\nno route/],
    [["sh", "-c", "echo Welcome; exec cat"], /"Welcome", which is not/],
    [["/missing"], /cannot start \/missing/],
  ] as const) {
    await assert.rejects(Sandbox.start({ server: new Server(command) }), { name: "ServerLostError", message });
  }
});

test("an aborted start leaves no sandbox", async (t) => {
  workspace(t);
  await using server = new Server();
  const controller = new AbortController();
  const starting = Sandbox.start({ server, signal: controller.signal });
  controller.abort();
  await assert.rejects(starting, { name: "AbortError" });
  const other = await Sandbox.start({ server });
  await other.stop();
  await eventually(
    async () => (await server.request<{ sandboxes: object[] }>("sandbox.list", {})).sandboxes.length === 0,
  );
});

test("a program that forgets its sandbox exits, and the sandbox ends", async (t) => {
  workspace(t);
  const program = `
    const { Sandbox } = await import(${JSON.stringify(import.meta.resolve("../src/index.js"))});
    const box = await Sandbox.start();
    console.log(box.id, (await box.run("sleep 0.1; echo waited")).stdout);`;
  const printed = execFileSync(process.execPath, ["--input-type=module", "-e", program], { timeout: 60_000 });
  const [id = "", output] = printed.toString().trim().split(" ");
  assert.equal(output, "waited");
  await eventually(() => !isRunning(id));
});
