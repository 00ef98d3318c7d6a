// What the adapters for agent frameworks share.

import type { Result } from "./results.js";

export interface AdapterOptions {
  /** The limit for one command. The default is two minutes. */
  timeoutMs?: number;
  /** The bytes of output to keep. The default is 1 MiB. */
  maxOutput?: number;
}

export const defaultTimeoutMs = 120_000;

/** Tells a model what the sandbox did to a command that failed. Frameworks parse the output of those that succeed. */
export function notesFor({ status, reason, denials }: Result): string {
  if (status === 0) return "";
  const notes = denials.slice(-10).map(({ kind, target, rule, remedy }) => {
    const refusal = `The sandbox refused: ${kind} ${JSON.stringify(target)} (${rule}).`;
    return remedy ? `${refusal} The user can allow it: ${remedy}` : refusal;
  });
  if (!["exit", "signal", "refused"].includes(reason)) notes.push(`Killed by the sandbox: ${reason}.`);
  return notes.map((note) => `\n[${note}]`).join("");
}
