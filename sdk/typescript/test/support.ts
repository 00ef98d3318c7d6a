// What the tests share. They run the real binary: $CARREL_BINARY, or carrel on PATH.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";

import { Sandbox, type StartOptions } from "../src/index.js";

/** Moves to a new folder, beside another that holds a secret. */
export function workspace(t: TestContext): { work: string; other: string } {
  const top = realpathSync(mkdtempSync(`${tmpdir()}/carrel-sdk`));
  const folders = { work: `${top}/work`, other: `${top}/other` };
  mkdirSync(folders.work);
  mkdirSync(folders.other);
  writeFileSync(`${folders.other}/secret`, "hidden");
  process.chdir(folders.work);
  t.after(() => {
    process.chdir("/");
    rmSync(top, { recursive: true, force: true });
  });
  return folders;
}

export async function start(t: TestContext, options: StartOptions = {}): Promise<Sandbox> {
  const box = await Sandbox.start({ ...options, cwd: options.cwd ?? workspace(t).work });
  t.after(() => box.stop({ graceMs: 0 }));
  return box;
}

/** Serves on loopback, and returns HOST:PORT. */
export async function site(
  t: TestContext,
  serve: RequestListener = (_, reply) => reply.end("a page"),
): Promise<string> {
  const server = createServer(serve).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return `127.0.0.1:${String((server.address() as AddressInfo).port)}`;
}

export async function eventually(condition: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, "the condition never came true");
    await setTimeout(10);
  }
}

export function curl(host: string): string {
  return `curl -fsS --noproxy '' http://${host}/`;
}

// A command that leaves its session, one that waits for it to run, and one that says whether it still does.
export const sleeper = "setsid sleep 987 & touch started; wait";
export const awaitSleeper = "until [ -e started ]; do sleep 0.01; done";
export const findSleeper = "grep -qsa '98[7]' /proc/[0-9]*/cmdline";
