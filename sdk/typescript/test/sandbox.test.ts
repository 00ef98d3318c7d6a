import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { getEventListeners } from "node:events";
import { readFileSync } from "node:fs";
import { buffer, text } from "node:stream/consumers";
import { test } from "node:test";

import * as carrel from "../src/index.js";
import { awaitSleeper, curl, eventually, findSleeper, site, sleeper, start, workspace } from "./support.js";

test("a string goes to the shell, and a list does not", async (t) => {
  const { work } = workspace(t);
  const box = await carrel.Sandbox.start({ profile: "default", name: "alice", env: { A: "1" } });
  assert.deepEqual([box.name, box.workdir], ["alice", work]);
  const result = await box.run('echo "$A $B é"; echo no >&2; exit 3', { env: { B: "2" } });
  assert.deepEqual(result, {
    status: 3,
    reason: "exit",
    stdout: "1 2 é\n",
    stderr: "no\n",
    truncated: false,
    denials: [],
  });
  assert.equal((await box.run(["echo", "$A\u2028"])).stdout, "$A\u2028\n");
  assert.equal((await box.run(["pwd"], { cwd: "/tmp" })).stdout, "/tmp\n");
  assert.equal((await box.run(["od", "-An", "-tx1"], { stdin: Uint8Array.of(0, 255) })).stdout, " 00 ff\n");
  assert.equal((await box.run("echo 0123456789", { maxOutput: 4 })).truncated, true);
  assert.equal((await box.stop()).reason, "stop");
  assert.equal((await box.stop()).reason, "stop");
  await assert.rejects(box.run("true"), carrel.EndedError);
});

test("a timeout and an abort kill all that the command started", async (t) => {
  const box = await start(t);
  const controller = new AbortController();
  const { signal } = controller;
  await box.run("true", { signal });
  assert.deepEqual(getEventListeners(signal, "abort"), []);

  const aborted = assert.rejects(box.run(sleeper, { signal }), { name: "AbortError" });
  assert.equal((await box.run(`${awaitSleeper}; ${findSleeper}`)).status, 0);
  controller.abort();
  await aborted;
  await eventually(async () => (await box.run(findSleeper)).status === 1);
  await assert.rejects(box.run("true", { signal }), { name: "AbortError" });

  const { status, reason } = await box.run(sleeper, { timeoutMs: 200 });
  assert.deepEqual([status, reason, (await box.run(findSleeper)).status], [124, "time", 1]);
});

test("streams carry more than any buffer", async (t) => {
  const data = randomBytes(3 << 20);
  const child = await (await start(t)).spawn("cat; echo done >&2", { stdin: true });
  child.stdin.end(data);
  const [stdout, stderr, exit] = await Promise.all([buffer(child.stdout), text(child.stderr), child.wait()]);
  assert.ok(stdout.equals(data));
  assert.deepEqual([stderr, exit.status], ["done\n", 0]);
});

test("unread output holds up its own command only, or is dropped", async (t) => {
  const box = await start(t);
  const flood = "head -c 4000000 /dev/zero; touch $DONE";
  const waiting = await box.spawn(flood, { env: { DONE: "waited" } });
  const dropping = await box.spawn(flood, { env: { DONE: "dropped" }, overflow: "drop" });
  await dropping.wait();
  assert.equal((await buffer(dropping.stdout)).length + dropping.dropped, 4_000_000);
  assert.ok(dropping.dropped > 0);
  assert.equal((await box.run("ls")).stdout, "dropped\n");
  assert.equal((await buffer(waiting.stdout)).length, 4_000_000);
});

test("a terminal", async (t) => {
  const child = await (await start(t)).spawn("read line; stty size", { terminal: { rows: 24, columns: 80 } });
  await child.resize({ rows: 30, columns: 100 });
  child.stdin.write("\n");
  assert.equal(await text(child.stdout), "\r\n30 100\r\n");
});

test("a process is signalled, killed or aborted", async (t) => {
  const box = await start(t);
  const signalled = await box.spawn(["sleep", "600"]);
  await signalled.signal("SIGTERM");
  assert.deepEqual(await signalled.wait(), { status: 143, reason: "signal", denials: [] });
  await signalled.kill();
  {
    await using killed = await box.spawn(sleeper);
    killed.stdout.resume();
    assert.equal((await box.run(`${awaitSleeper}; rm started; ${findSleeper}`)).status, 0);
  }
  assert.equal((await box.run(findSleeper)).status, 1);

  const controller = new AbortController();
  const aborted = await box.spawn(sleeper, { signal: controller.signal });
  await box.run(awaitSleeper);
  controller.abort();
  await assert.rejects(aborted.wait(), { name: "AbortError" });
  await eventually(async () => (await box.run(findSleeper)).status === 1);
  await assert.rejects(box.spawn(["no-such-program"]), carrel.CommandNotFoundError);
  await box.writeFile("plain", "text");
  await assert.rejects(box.spawn(["./plain"]), carrel.NotExecutableError);
});

test("a shell keeps its state", async (t) => {
  const box = await start(t);
  assert.equal((await box.shell().run("cd /tmp; A=1")).cwd, "/tmp");
  assert.equal((await box.shell().run('echo "$PWD $A"')).stdout, "/tmp 1\n");
  assert.equal((await box.shell("other").run('echo "$A"')).stdout, "\n");
  await box.shell().reset();
  assert.equal((await box.shell().run("pwd")).stdout, `${box.workdir}\n`);
});

test("files of any size", async (t) => {
  const box = await start(t);
  const data = randomBytes(17 << 20);
  await box.writeFile("a/big", data, { mode: 0o600 });
  assert.ok(readFileSync("a/big").equals(data) && (await box.readFile("a/big")).equals(data));
  assert.deepEqual(await box.readFile("a/big", { offset: 5, length: 3 }), data.subarray(5, 8));
  const { type, size, mode } = await box.stat("a/big");
  assert.deepEqual([type, size, mode], ["file", data.length, 0o600]);
  await box.writeFile("a/big", "");
  assert.equal(await box.readText("a/big"), "");
  await box.writeFile("a/big", "é", { append: true });
  assert.equal(await box.readText("a/big"), "é");
  await box.mkdir("a/b/c");
  assert.deepEqual(
    (await box.readdir("a")).map((entry) => entry.name),
    ["b", "big"],
  );
  await box.remove("a", { recursive: true });
  assert.deepEqual(await box.readdir(), []);
  await assert.rejects(box.run("cat", { stdin: data }), carrel.InvalidRequestError);
});

test("a hidden file names its remedy, and can be granted", async (t) => {
  const { work, other } = workspace(t);
  const box = await start(t, { cwd: work });
  await assert.rejects(box.readFile(`${other}/secret`), { name: "FileError", code: "ENOENT", remedy: /read/ });
  await box.grant({ read: [other] });
  assert.equal(await box.readText(`${other}/secret`), "hidden");
});

test("hosts are refused, granted and revoked", async (t) => {
  const host = await site(t);
  const events: carrel.SandboxEvent[] = [];
  const box = await start(t, { onEvent: (event) => events.push(event) });
  const { denials } = await box.run(curl(host));
  assert.deepEqual(
    denials.map((denial) => [denial.kind, denial.target]),
    [["connect", host]],
  );
  await box.grant({ allow: [host] });
  assert.equal((await box.run(curl(host))).stdout, "a page");
  await box.revoke({ allow: [host] });
  assert.equal((await box.run(curl(host))).status, 22);
  await box.setHosts({ allow: [host] });
  assert.equal((await box.run(curl(host))).stdout, "a page");
  await box.stop();
  assert.deepEqual([events.at(0)?.kind, events.at(-1)?.kind], ["start", "exit"]);
  assert.deepEqual(
    events.filter((e) => e.kind === "connect").map((e) => e.allowed),
    [false, true, false, true],
  );
});

test("a profile is checked, and reads this program's variables of the moment", async (t) => {
  // @ts-expect-error The types know the keys too.
  await assert.rejects(start(t, { profile: { netwrok: {} } }), { name: "RefusedError", message: /netwrok/ });
  process.env.LATE = "1";
  process.env.UNLISTED = "2";
  const profile = { extends: ["default"], env: { pass: ["LATE", "GIVEN"] } };
  const box = await start(t, { profile, callerEnv: { GIVEN: "3" } });
  assert.equal((await box.run('echo "$LATE,$UNLISTED,$GIVEN"')).stdout, "1,,3\n");
});
