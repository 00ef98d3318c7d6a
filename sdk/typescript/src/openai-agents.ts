// Tools for the OpenAI Agents SDK: `shellTool({ shell: new CarrelShell(box) })` and
// `applyPatchTool({ editor: new CarrelEditor(box) })`.

import {
  applyDiff,
  type ApplyPatchOperation,
  type Editor,
  type Shell,
  type ShellAction,
  type ShellOutputResult,
  type ShellResult,
} from "@openai/agents";

import { type AdapterOptions, defaultTimeoutMs, notesFor } from "./notes.js";
import type { Sandbox } from "./sandbox.js";

type Operation<Type> = Extract<ApplyPatchOperation, { type: Type }>;

/** Runs the shell tool's commands in a sandbox. The model can choose a shorter timeout, but no longer one. */
export class CarrelShell implements Shell {
  constructor(
    readonly box: Sandbox,
    private readonly options: AdapterOptions = {},
  ) {}

  async run(action: ShellAction): Promise<ShellResult> {
    const { timeoutMs: limit = defaultTimeoutMs, maxOutput } = this.options;
    const timeoutMs = Math.min(limit, action.timeoutMs ?? limit);
    const output: ShellOutputResult[] = [];
    for (const command of action.commands) {
      const result = await this.box.run(command, { timeoutMs, maxOutput });
      const cut = result.truncated ? "\n[The output was cut.]" : "";
      output.push({
        stdout: result.stdout,
        stderr: result.stderr + cut + notesFor(result),
        outcome: result.reason === "time" ? { type: "timeout" } : { type: "exit", exitCode: result.status },
      });
    }
    return { output, maxOutputLength: action.maxOutputLength };
  }
}

/** Applies the patch tool's edits with a sandbox's view and rights. The framework shows the model each error. */
export class CarrelEditor implements Editor {
  constructor(readonly box: Sandbox) {}

  async createFile({ path, diff }: Operation<"create_file">): Promise<void> {
    await this.box.writeFile(path, applyDiff("", diff, "create"));
  }

  async updateFile({ path, diff, moveTo }: Operation<"update_file">): Promise<void> {
    // Bytes that are not UTF-8 must fail the edit, or it would replace them.
    const before = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(await this.box.readFile(path));
    await this.box.writeFile(path, applyDiff(before, diff));
    if (!moveTo || moveTo === path) return;
    const moved = await this.box.run(["sh", "-c", 'mkdir -p -- "$(dirname -- "$1")" && mv -- "$0" "$1"', path, moveTo]);
    if (moved.status !== 0) throw new Error(`${path} was edited, but not moved: ${moved.stderr}`);
  }

  async deleteFile({ path }: Operation<"delete_file">): Promise<void> {
    await this.box.remove(path);
  }
}
