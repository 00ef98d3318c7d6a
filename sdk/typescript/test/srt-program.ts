// A program for srt's library. It takes the module to import and two hosts, and prints what it sees.

import { exec, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";

import type * as Library from "../src/srt/index.js";

const [library = "", first = "", second = ""] = process.argv.slice(2);
const { SandboxManager: manager } = (await import(library)) as typeof Library;
const store = manager.getSandboxViolationStore();
const seen: Record<string, unknown> = {};

function config(allowedDomains: string[], network = {}): Library.SandboxRuntimeConfig {
  return {
    network: { allowedDomains, deniedDomains: [], ...network },
    filesystem: { denyRead: [resolve("../other")], allowWrite: ["."], denyWrite: [] },
  };
}

/** Resolves to the command's status and its output. */
async function run(...args: Parameters<typeof manager.wrapWithSandbox>): Promise<string> {
  const wrapped = await manager.wrapWithSandbox(...args);
  return new Promise((done) =>
    exec(wrapped, (error, stdout) => {
      manager.cleanupAfterCommand();
      done(`${String(error?.code ?? 0)} ${stdout}`.trim());
    }),
  );
}

const curl = (host: string): string => `curl -fs --noproxy '' http://${host}/`;
/** The two give their reasons in their own words. */
const withoutReasons = (lines: string): string => lines.replace(/ \(.*\)$/gm, "");

seen.before = [manager.isSupportedPlatform(), manager.isSandboxingEnabled(), manager.getNetworkRestrictionConfig()];
seen.dependencies = manager.checkDependencies().errors;
await manager.initialize(config([first]));
await manager.initialize(config([second]));
seen.getters = [
  manager.isSandboxingEnabled(),
  await manager.waitForNetworkInitialization(),
  manager.getNetworkRestrictionConfig(),
  manager.getFsReadConfig().denyOnly,
  manager.getFsWriteConfig().allowOnly.at(-1),
  manager.getConfig(),
];

seen.quoting = await run(`printf '%s|' "it's" '$HOME' "$((6 * 7))!"; [[ a == a ]] && exit 7`);
seen.shell = await run('echo "${BASH_VERSION:-not bash}"', "dash");
seen.files = [await run("echo a >made && cat made"), await run("cat ../other/secret"), await run("touch ../outside")];
const own = { filesystem: { denyRead: [], allowWrite: [], denyWrite: [] } };
seen.ownFiles = [await run("cat ../other/secret", undefined, own), await run("touch own", undefined, own)];
seen.ownHosts = await run(curl(second), undefined, { network: config([second]).network }, undefined, {
  commandId: "own",
});
seen.made = ["made", "../outside", "own"].map((path) => existsSync(path));
const { argv, env } = await manager.wrapWithSandboxArgv("cat made");
seen.blocking = spawnSync(argv[0] ?? "", argv.slice(1), { env, encoding: "utf8" }).stdout;

store.clear();
const counts: number[] = [];
const unsubscribe = store.subscribe((violations) => counts.push(violations.length));
seen.hosts = [await run(curl(first)), await run(curl(second))];
await run(curl(second), undefined, undefined, undefined, { commandId: "id", commandText: "shown" });
seen.violations = store.getViolations().map((v) => [withoutReasons(v.line), v.command, v.encodedCommand]);
seen.annotated = [curl(second), "other"].map((c) => withoutReasons(manager.annotateStderrWithSandboxFailures(c, "oh")));
seen.byId = store.getViolationsForCommand("id").length;
store.clear();
unsubscribe();
seen.counts = [counts, store.getCount(), store.getTotalCount()];

const script = `echo ready >&2; for _ in $(seq 600); do ${curl(second)} && break; sleep 0.05; done; ${curl(first)}`;
const running = spawn(await manager.wrapWithSandbox(script), { shell: true });
const wrappedBefore = await manager.wrapWithSandbox(curl(first));
const exited = once(running, "exit");
await once(running.stderr, "data");
manager.updateConfig({ ...config([second]), ignoreViolations: { "*": [first] } });
seen.updated = [await text(running.stdout), await exited];
store.clear();
seen.wrappedBefore = [await once(spawn(wrappedBefore, { shell: true }), "exit"), store.getCount()];

await manager.reset();
const asked: unknown[] = [];
await manager.initialize(config([]), (question) => {
  asked.push(question);
  return Promise.resolve(first.endsWith(`:${String(question.port)}`) || { allow: false, reason: "not <today>" });
});
seen.answers = [
  await run(curl(first)),
  await run(curl(second)),
  store.getViolations().at(-1)?.line.includes("not today"),
];
manager.updateConfig(config([], { strictAllowlist: true }));
seen.strict = await run(curl(first));
seen.asked = asked;
await manager.reset();
console.log(JSON.stringify(seen));
