#!/usr/bin/env node
// Runs the carrel command that this package uses, for `npx carrel`.

import { spawn } from "node:child_process";
import { constants } from "node:os";

import { binary } from "./binary.js";

// With no binary of its own, this program may be the carrel on PATH.
const program = binary();
if (program === "carrel") {
  console.error("carrel: this package has no binary for this system; set CARREL_BINARY");
  process.exit(125);
}
const child = spawn(program, process.argv.slice(2), { stdio: "inherit" });
for (const signal of ["SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
// A terminal sends these to carrel too.
for (const signal of ["SIGINT", "SIGQUIT"] as const) process.on(signal, () => undefined);
child.on("exit", (status, signal) => process.exit(signal ? 128 + constants.signals[signal] : status));
