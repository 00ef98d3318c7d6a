// Uses a sandbox through the launcher in its arguments. sdk/launcher_linux_test.go runs it.

import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";

import { Sandbox, Server } from "../src/index.js";

const [cwd, ...launcher] = process.argv.slice(2);
await using server = new Server(launcher);
await using box = await Sandbox.start({ cwd, weak: true, server });
const data = randomBytes(3 << 20);
await box.writeFile("typescript", data);
const copy = await buffer((await box.spawn(["cat", "typescript"])).stdout);
const hidden = await box.run("cat ../secret");
const late = await box.run("sleep 600", { timeoutMs: 100 });
console.log([copy.equals(data), hidden.status, late.reason].join(" "));
