import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";

import { Draft, RefusedError, Sandbox, Server } from "../src/index.js";
import { workspace } from "./support.js";

async function inDraft(name: string, command: string): Promise<string> {
  await using box = await Sandbox.start({ name, draft: true, onWarning: () => undefined });
  return (await box.run(command)).stdout;
}

test("a draft is reviewed, forked, rolled back, applied and discarded", async (t) => {
  const { work, other } = workspace(t);
  Server.shared(); // It starts before the variable is set.
  process.env.XDG_STATE_HOME = other;
  writeFileSync("a", "host\n");
  await inDraft("alice", "echo alice >a");
  const alice = new Draft("alice");
  const bob = await alice.fork("bob");
  await bob.checkpoint("forked");
  assert.equal(await inDraft("bob", "cat a; echo bob >a"), "alice\n");
  const listed = (await Draft.list()).map((draft) => [draft.name, draft.folder]);
  assert.deepEqual(listed, [
    ["alice", work],
    ["bob", work],
  ]);

  const { changes, patch, state } = await bob.diff();
  assert.deepEqual(
    changes.map((change) => [change.path, change.status]),
    [["a", "modified"]],
  );
  assert.match(patch.toString(), /-host\n\+bob\n/);
  await assert.rejects(bob.apply({ expect: "" }), /expect is empty/);
  assert.equal(readFileSync("a", "utf8"), "host\n");
  assert.deepEqual((await bob.apply({ expect: state })).applied, ["a"]);
  const refused = await alice.apply();
  assert.deepEqual([refused.ok, refused.conflicts[0]?.path, readFileSync("a", "utf8")], [false, "a", "bob\n"]);

  await alice.checkpoint("before");
  await inDraft("alice", "echo later >a");
  await alice.rollback("before");
  assert.equal(await inDraft("alice", "cat a"), "alice\n");
  await alice.discard();
  await assert.rejects(alice.diff(), RefusedError);
});

test("a draft is found by the variables that its sandbox had", async (t) => {
  const { other } = workspace(t);
  process.env.XDG_STATE_HOME = `${other}/of-the-server`;
  await using server = new Server();
  delete process.env.XDG_STATE_HOME;
  process.env.HOME = other;
  const box = await Sandbox.start({ name: "carol", draft: true, onWarning: () => undefined, server });
  await box.run("touch a");
  await box.stop();
  const draft = new Draft("carol", { server });
  assert.equal((await draft.diff()).changes[0]?.path, "a");
  await draft.discard();
});
