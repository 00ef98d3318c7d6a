import assert from "node:assert/strict";
import { exec, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { text } from "node:stream/consumers";
import { test, type TestContext } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { createSandboxManager, type ISandboxManager, type SandboxRuntimeConfig } from "../src/srt/index.js";
import { curl, eventually, site, workspace } from "./support.js";

// scripts/setup-srt installs it there, with a Node that is new enough.
const real = `${process.env.XDG_CACHE_HOME ?? `${homedir()}/.cache`}/carrel-dev/srt-0.0.84`;
const skip = !existsSync(`${real}/bin/srt`) && !process.env.CI && "srt is not installed";

test("a program sees the same with srt's library and with carrel's", { skip }, async (t) => {
  const hosts = [await site(t), await site(t)];
  async function observe(node: string, library: string): Promise<Record<string, unknown>> {
    const { other } = workspace(t);
    const program = fileURLToPath(import.meta.resolve("./srt-program.js"));
    const { stdout } = await promisify(execFile)(node, [program, library, ...hosts]);
    return JSON.parse(stdout.replaceAll(other, "OTHER")) as Record<string, unknown>;
  }
  const [ours, theirs] = await Promise.all([
    observe(process.execPath, import.meta.resolve("../src/srt/index.js")),
    observe(`${real}/bin/node`, `${real}/node_modules/@anthropic-ai/sandbox-runtime/dist/index.js`),
  ]);
  assert.deepEqual(ours, theirs);
  // They must not agree by failing alike.
  assert.deepEqual(ours.files, ["0 a", "1", "1"]);
  assert.deepEqual(ours.hosts, ["0 a page", "22"]);
  assert.deepEqual(ours.updated, ["a page", [22, null]]);
  assert.deepEqual(ours.answers, ["0 a page", "22", true]);
});

function config(allowedDomains: string[], allowWrite: string[] = []): SandboxRuntimeConfig {
  return { network: { allowedDomains, deniedDomains: [] }, filesystem: { denyRead: [], allowWrite, denyWrite: [] } };
}

async function start(t: TestContext, ...args: Parameters<ISandboxManager["initialize"]>): Promise<ISandboxManager> {
  const manager = createSandboxManager();
  t.after(manager.reset);
  await manager.initialize(...args);
  return manager;
}

async function run(manager: ISandboxManager, command: string, cwd = "."): Promise<string> {
  const wrapped = await manager.wrapWithSandbox(`${command} || echo failed`);
  return (await promisify(exec)(wrapped, { cwd })).stdout.trim();
}

test("each agent can have a manager of its own, and reaches no manager's files", async (t) => {
  workspace(t);
  const host = await site(t);
  const [alice, bob] = [await start(t, config([host])), await start(t, config([], ["/tmp"]))];
  let heard = 0;
  bob.getSandboxViolationStore().subscribe((violations) => (heard = violations.length));
  assert.deepEqual([await run(alice, curl(host)), await run(bob, curl(host))], ["a page", "failed"]);
  await eventually(() => heard === 1);
  assert.equal(alice.getSandboxViolationStore().getCount(), 0);

  const list = "ls /tmp/carrel-srt-$(id -u)/*/current.json";
  assert.match((await promisify(exec)(list)).stdout, /current.json/);
  assert.equal(await run(bob, list), "failed");
});

test("after a reset a running command has no network, and no other starts", async (t) => {
  workspace(t);
  const host = await site(t);
  const manager = await start(t, config([host]));
  const late = await manager.wrapWithSandbox("true");
  const script = `${curl(host)} >&2; while ${curl(host)} >/dev/null 2>&1; do sleep 0.02; done; echo cut`;
  const wrapped = await manager.wrapWithSandbox(script);
  // Node's pipes are sockets. With one as its stdin, bash may read the user's .bashrc, which can write to stderr.
  const running = spawn(wrapped, { shell: true, timeout: 60_000, stdio: ["ignore", "pipe", "pipe"] });
  assert.equal(String(await once(running.stderr, "data")), "a page");
  await manager.reset();
  assert.equal(await text(running.stdout), "cut\n");
  await assert.rejects(promisify(exec)(late), { code: 1, stderr: /Error: .*(was reset|does not exist)/ });
});

test("a rule that cannot be honoured is refused at once, and the old ones stay", async (t) => {
  workspace(t);
  const host = await site(t);
  const filtered = config([]);
  filtered.network.filterRequest = () => false;
  await assert.rejects(start(t, filtered), { name: "RefusedError", message: /filterRequest/ });
  const manager = await start(t, config([host]));
  assert.throws(() => manager.updateConfig(config(["https://a.test/"])), /a.test/);
  assert.equal(await run(manager, curl(host)), "a page");
});

test("with the log monitor, refused files are violations", async (t) => {
  const { other } = workspace(t);
  const manager = await start(t, config([], ["."]), undefined, true);
  assert.equal(await run(manager, `touch here '${other}/<a>\nb'`), "failed");
  const lines = manager
    .getSandboxViolationStore()
    .getViolations()
    .map((violation) => violation.line.split(" (")[0]);
  assert.deepEqual([...new Set(lines)], [`deny file-write ${other}/a b`]);
});

test("with no config, Claude Code's settings of the first folder apply", async (t) => {
  const { work, other } = workspace(t);
  mkdirSync(".claude");
  mkdirSync("planted/.claude", { recursive: true });
  writeFileSync(".claude/settings.json", JSON.stringify({ permissions: { deny: [`Read(/${other})`] } }));
  writeFileSync("planted/.claude/settings.json", JSON.stringify({ permissions: { allow: [`Read(/${other})`] } }));
  const manager = await start(t);
  assert.equal(await run(manager, "echo a >made && cat made"), "a");
  assert.equal(await run(manager, `cat ${other}/secret`, `${work}/planted`), "failed");
  assert.equal(await run(manager, "echo {} >.claude/settings.json"), "failed");
  await run(manager, "echo {} >.claude/settings.local.json");
  assert.equal(existsSync(".claude/settings.local.json"), false);
});
