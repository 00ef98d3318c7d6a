import { Server } from "./server.js";

export interface Change {
  path: string;
  /** Where a renamed file was. */
  oldPath?: string;
  status: "added" | "modified" | "deleted" | "renamed";
  /** Counts of lines. */
  added: number;
  removed: number;
  binary: boolean;
  /** `apply` holds it back unless it is asked for protected names. */
  protected: boolean;
  /** Why it cannot be applied. */
  conflict?: string;
}

export interface Diff {
  changes: Change[];
  /** As `git apply` takes it. */
  patch: Buffer;
  /** Give it to `apply` as `expect`, to apply only what was reviewed. */
  state: string;
}

export interface ApplyOptions {
  paths?: readonly string[];
  /** Includes what the host's git rules ignore. */
  ignored?: boolean;
  protected?: boolean;
  /** Overwrites the host's changes where they conflict. */
  force?: boolean;
  expect?: string;
}

/** If it is not `ok`, nothing was applied, and `message` says why. */
export interface Applied {
  ok: boolean;
  applied: string[];
  heldBack: string[];
  conflicts: { path: string; reason: string }[];
  message: string;
}

/** An agent's private view of a folder. It outlasts the sandboxes of that name, and needs none to run. */
export class Draft {
  /** @param options `folder` chooses among several drafts of one name. */
  constructor(
    readonly name: string,
    private readonly options: { folder?: string; server?: Server } = {},
  ) {}

  static async list(server = Server.shared()): Promise<Draft[]> {
    const { drafts } = await server.request<{ drafts: { name: string; folder: string }[] }>(
      "draft.list",
      callerOf(server),
    );
    return drafts.map(({ name, folder }) => new Draft(name, { folder, server }));
  }

  get folder(): string | undefined {
    return this.options.folder;
  }

  /** Returns what `apply` would change. */
  async diff({ ignored = false } = {}): Promise<Diff> {
    interface Reply {
      changes?: (Change & { old_path?: string })[];
      patch?: string;
      state: string;
    }
    const reply = await this.#call<Reply>("draft.diff", { ignored, patch: true });
    const changes = (reply.changes ?? []).map(({ old_path, ...change }) => ({ ...change, oldPath: old_path }));
    return { changes, patch: Buffer.from(reply.patch ?? "", "base64"), state: reply.state };
  }

  /** Changes the host's folder, wholly or not at all. */
  async apply(options: ApplyOptions = {}): Promise<Applied> {
    const { held_back, ...reply } = await this.#call<{ ok: boolean; held_back?: string[] }>("draft.apply", options);
    return { applied: [], conflicts: [], message: "", ...reply, heldBack: held_back ?? [] };
  }

  /** Returns a copy, in which a sandbox of that name goes on. */
  async fork(name: string): Promise<Draft> {
    await this.#call("draft.fork", { new_name: name });
    return new Draft(name, this.options);
  }

  async checkpoint(tag: string): Promise<void> {
    await this.#call("draft.checkpoint", { tag });
  }

  /** Goes back to a checkpoint. Like `discard`, it fails while a sandbox uses the draft. */
  async rollback(tag: string): Promise<void> {
    await this.#call("draft.rollback", { tag });
  }

  async discard(): Promise<void> {
    await this.#call("draft.discard", {});
  }

  #call<T = object>(method: string, params: object): Promise<T> {
    const { folder, server = Server.shared() } = this.options;
    return server.request<T>(method, { name: this.name, folder, ...callerOf(server), ...params });
  }
}

/** The variables say where drafts are kept, as they do when a sandbox starts. */
function callerOf(server: Server): object {
  return server.isLocal ? { caller_env: process.env, inherit_env: false } : {};
}
