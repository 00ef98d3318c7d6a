// The TypeScript SDK's side of scripts/bench/sdk.go.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

import { Sandbox } from "../../../sdk/typescript/dist/index.js";

const profile = process.argv[2];

async function crowd(length) {
  const boxes = await Promise.all(Array.from({ length }, (_, n) => Sandbox.start({ profile, name: `agent${n}` })));
  // Each command waits for its input, so all of them run before any is given it.
  const commands = await Promise.all(boxes.map((box) => box.spawn("cat >/tmp/$CARREL; cat /tmp/agent*", { stdin: true })));
  const finish = async (box, n) => {
    commands[n].stdin.end(box.id);
    assert.equal(await text(commands[n].stdout), box.id);
    assert.equal(await box.readText(`/tmp/agent${n}`), box.id);
    await box.stop();
  };
  await Promise.all(boxes.map(finish));
}

const box = await Sandbox.start({ profile });
for await (const line of createInterface({ input: process.stdin })) {
  const began = process.hrtime.bigint();
  if (line === "run") assert.equal((await box.run(["true"])).status, 0);
  else await crowd(Number(line.split(" ")[1]));
  console.log(String(process.hrtime.bigint() - began));
}
