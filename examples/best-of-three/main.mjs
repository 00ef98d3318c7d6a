// Makes three attempts at a task, each in a fork of one draft of this folder, and applies the best.
//
//   node main.mjs SETUP ATTEMPT TEST
//
// Each is a shell command. SETUP runs once. ATTEMPT is your agent, with $ATTEMPT set to 1, 2 or 3.
// The best attempt is the one that passes TEST and changes the fewest lines.

import { randomUUID } from "node:crypto";

import { Draft, Sandbox } from "@carrel-sandbox/carrel";

const [setup, attempt, test] = process.argv.slice(2);
if (test === undefined) {
  console.error("usage: node main.mjs SETUP ATTEMPT TEST");
  process.exit(2);
}

/** Resolves to whether every command succeeds. */
async function runIn(draft, commands, env = {}) {
  const box = await Sandbox.start({ name: draft.name, draft: true, env });
  try {
    for (const command of commands) {
      const { status } = await box.run(command, { timeoutMs: 30 * 60_000 });
      if (status !== 0) return false;
    }
    return true;
  } finally {
    await box.stop();
  }
}

async function tryIn(draft, number) {
  const passed = await runIn(draft, [attempt, test], { ATTEMPT: String(number) });
  const { changes, state } = await draft.diff();
  const lines = changes.reduce((sum, change) => sum + change.added + change.removed, 0);
  return { draft, number, passed, lines, state };
}

const base = new Draft(`base-${randomUUID().slice(0, 8)}`);
if (!(await runIn(base, [setup]))) throw new Error(`the setup failed; see \`carrel diff ${base.name}\``);
const forks = [];
for (const number of [1, 2, 3]) forks.push(await base.fork(`${base.name}-${number}`));
await base.discard();

const attempts = await Promise.all(forks.map((fork, i) => tryIn(fork, i + 1)));
for (const { number, passed, lines } of attempts) {
  console.log(`attempt ${number} ${passed ? "passes" : "fails"}, and changes ${lines} lines`);
}
const [best] = attempts.filter(({ passed }) => passed).sort((a, b) => a.lines - b.lines);
const outcome = await best?.draft.apply({ expect: best.state });
// An attempt that could not be applied whole is kept, for `carrel diff`.
const kept = outcome && (!outcome.ok || outcome.heldBack.length > 0) ? best.draft : undefined;
for (const fork of forks) if (fork !== kept) await fork.discard();

if (outcome?.ok) console.log(`applied attempt ${best.number}`);
else console.error(outcome?.message ?? "no attempt passes");
if (kept) console.error(`the rest is in the draft ${kept.name}`);
process.exitCode = outcome?.ok ? 0 : 1;
