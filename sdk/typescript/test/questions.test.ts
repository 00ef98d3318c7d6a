import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import type { Answer } from "../src/index.js";
import { curl, eventually, site, start } from "./support.js";

test("a callback answers questions, and only true allows", async (t) => {
  const host = await site(t);
  const answers = [() => ({ allow: false, reason: "not today" }), () => "yes", () => assert.fail("oops"), () => true];
  const asked: string[] = [];
  const warnings: string[] = [];
  const box = await start(t, {
    profile: { extends: ["default"], network: { ask: [host] } },
    onWarning: (text) => warnings.push(text),
    onAsk: (question) => {
      asked.push([question.host, question.port].join(":"));
      return answers.shift()?.() as Answer;
    },
  });
  assert.match((await box.run(curl(host).replace("-f", "-"))).stdout, /not today/);
  const statuses = [];
  for (let i = 0; i < 4; i++) statuses.push((await box.run(curl(host))).status);
  assert.deepEqual(statuses, [22, 22, 0, 0]);
  assert.deepEqual(asked, [host, host, host, host]);
  assert.match(warnings.join(), /the answer is no.*oops/);
});

test("a question that is over aborts its signal", async (t) => {
  const host = await site(t);
  let isOver = false;
  const box = await start(t, {
    profile: { extends: ["default"], network: { ask: [host], ask_timeout: "100ms" } },
    onAsk: ({ signal }) => once(signal, "abort").then(() => (isOver = true)),
  });
  assert.equal((await box.run(curl(host))).status, 22);
  await eventually(() => isOver);
});

test("a server inside can be published", async (t) => {
  const box = await start(t);
  await box.writeFile("page", "inside");
  const server = await box.spawn("python3 -u -m http.server -b 127.0.0.1 3000", { overflow: "drop" });
  await once(server.stdout, "data");
  const port = await box.publish(3000);
  assert.equal(await (await fetch(`http://127.0.0.1:${String(port)}/page`)).text(), "inside");
});
