import { CarrelError, unlessEnded } from "./errors.js";
import { type Abortable, Link, pieces, pieceSize, toBuffer, wholeMs } from "./link.js";
import { listen } from "./notifications.js";
import type {
  Command,
  CommandOptions,
  Grant,
  RunOptions,
  ShellOptions,
  SpawnOptions,
  StartOptions,
} from "./options.js";
import { Process } from "./process.js";
import type { Network } from "./profile.js";
import type { Ending, Entry, Result, ShellResult } from "./results.js";
import { Server } from "./server.js";

interface Started {
  id: string;
  name: string;
  workdir: string;
}

/** A sandbox that stays. All of its commands share its files, /tmp, localhost, rules and limits. */
export class Sandbox {
  readonly id: string;
  readonly name: string;
  readonly workdir: string;
  readonly #link: Link;
  readonly #ended: Promise<Ending>;

  private constructor(server: Server, started: Started, ended: Promise<Ending>) {
    this.id = started.id;
    this.name = started.name;
    this.workdir = started.workdir;
    this.#link = new Link(server, started.id);
    this.#ended = ended;
  }

  /** Resolves once the sandbox stands. It ends with `stop`, with `await using`, or with this program. */
  static async start(options: StartOptions = {}): Promise<Sandbox> {
    const server = options.server ?? Server.shared();
    const { listener, ended } = listen(server, options);
    const started = await server.request<Started>("sandbox.start", startParams(options, server), {
      signal: options.signal,
      listener,
      undo: (late) => {
        server.notify("sandbox.stop", { sandbox: late.id });
      },
    });
    return new Sandbox(server, started, ended);
  }

  /** Ends the sandbox, if it has not ended. Its commands get SIGTERM, and SIGKILL after `graceMs`. */
  async stop({ graceMs }: { graceMs?: number } = {}): Promise<Ending> {
    if (this.#link.server.alive)
      await this.#link.call("sandbox.stop", { grace_ms: wholeMs(graceMs) }).catch(unlessEnded);
    return this.wait();
  }

  /** Waits until the sandbox has ended. */
  wait(): Promise<Ending> {
    return this.#link.server.keepAliveFor(this.#ended);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#link.server.alive) await this.stop();
  }

  /** Runs a command to its end. */
  async run(command: Command, options: RunOptions = {}): Promise<Result> {
    const data = options.stdin === undefined ? undefined : toBuffer(options.stdin).toString("base64");
    const params = { ...commandParams(command, options), data, max_output: options.maxOutput };
    return this.#link.call<Result>("process.run", params, { signal: options.signal });
  }

  /** Starts a command in the background. */
  async spawn(command: Command, options: SpawnOptions = {}): Promise<Process> {
    const { stdin, terminal, overflow, signal } = options;
    const params = { ...commandParams(command, options), stdin, terminal, overflow };
    const undo = (late: object): void => {
      this.#link.notify("process.release", late);
    };
    const started = await this.#link.call<{ process: number }>("process.start", params, { signal, undo });
    return new Process(this.#link, started.process, signal);
  }

  /** Returns the shell of that name, which keeps its state between commands. */
  shell(name = ""): Shell {
    return new Shell(this.#link, name);
  }

  /** Returns a file's bytes. Like every file call, it sees what a command would, with its rights. */
  async readFile(path: string, options: { offset?: number; length?: number } & Abortable = {}): Promise<Buffer> {
    const { offset = 0, length = Infinity, signal } = options;
    const read: Buffer[] = [];
    for (let size = 0, eof = false; !eof && size < length;) {
      const params = { path, offset: offset + size, length: Math.min(pieceSize, length - size) };
      const reply = await this.#link.call<{ data: string; eof: boolean }>("file.read", params, { signal });
      const piece = Buffer.from(reply.data, "base64");
      read.push(piece);
      size += piece.length;
      eof = reply.eof;
    }
    return Buffer.concat(read);
  }

  /** Returns a file of UTF-8. */
  async readText(path: string, options?: Abortable): Promise<string> {
    return (await this.readFile(path, options)).toString();
  }

  /** Replaces a file or adds to it, and makes missing folders. `mode` is for a new file. */
  async writeFile(
    path: string,
    data: string | Uint8Array,
    { append = false, mode, signal }: { append?: boolean; mode?: number } & Abortable = {},
  ): Promise<void> {
    for (const piece of pieces(data)) {
      await this.#link.call("file.write", { path, data: piece, append, mode }, { signal });
      append = true;
    }
  }

  /** Describes a file, a folder or a link. */
  stat(path: string): Promise<Entry> {
    return this.#link.call<Entry>("file.stat", { path });
  }

  /** Returns a folder's entries by name. */
  async readdir(path = "."): Promise<Entry[]> {
    const reply = await this.#link.call<{ entries: Entry[]; truncated: boolean }>("file.list", { path });
    if (reply.truncated) throw new CarrelError(`${path} has too many entries to list`, "run `find` in it");
    return reply.entries;
  }

  /** Makes a folder, and its missing parents. */
  async mkdir(path: string): Promise<void> {
    await this.#link.call("file.mkdir", { path });
  }

  /** Removes a file or an empty folder, or with `recursive` any folder. */
  async remove(path: string, { recursive = false } = {}): Promise<void> {
    await this.#link.call("file.remove", { path, recursive });
  }

  /** Lets the running sandbox reach more hosts, or read or write more paths. */
  async grant(more: Grant): Promise<void> {
    await this.#link.call("sandbox.grant", more);
  }

  /** Takes hosts away, and resets the connections to them. */
  async revoke(less: { allow: readonly string[] }): Promise<void> {
    await this.#link.call("sandbox.revoke", less);
  }

  /** Serves a port of the sandbox's on 127.0.0.1 of the server's host. Returns that port: by default, a free one. */
  async publish(port: number, { hostPort = 0 } = {}): Promise<number> {
    const reply = await this.#link.call<{ host_port: number }>("sandbox.publish", {
      ports: [hostPort, port].join(":"),
    });
    return reply.host_port;
  }

  /** Replaces the rules for hosts and requests. */
  async setHosts(network: Network): Promise<void> {
    await this.#link.call("sandbox.set_hosts", { network });
  }
}

/** Keeps its working directory, variables and functions from one command to the next. */
export class Shell {
  readonly #link: Link;
  readonly #name: string;

  /** @internal */
  constructor(link: Link, name: string) {
    this.#link = link;
    this.#name = name;
  }

  /** Runs a command after those that this shell was given before. */
  async run(command: string, { timeoutMs, maxOutput, signal }: ShellOptions = {}): Promise<ShellResult> {
    const params = { shell: this.#name, command, timeout_ms: wholeMs(timeoutMs), max_output: maxOutput };
    return this.#link.call<ShellResult>("shell.run", params, { signal });
  }

  /** Forgets the state. */
  async reset(): Promise<void> {
    await this.#link.call("shell.reset", { shell: this.#name });
  }
}

function startParams(options: StartOptions, server: Server): object {
  const { profile, name, cwd, env, callerEnv, draft, backend, weak, trace, labels, idleMs, onEvent } = options;
  const params = {
    profile,
    name,
    cwd,
    env,
    draft,
    backend,
    weak,
    trace,
    labels,
    idle_ms: wholeMs(idleMs),
    events: !!onEvent,
  };
  if (!server.isLocal) return { ...params, caller_env: callerEnv };
  // This program may have moved, or changed its variables, since the server started.
  return { ...params, caller_dir: process.cwd(), caller_env: { ...process.env, ...callerEnv }, inherit_env: false };
}

function commandParams(command: Command, { cwd, env, timeoutMs, trace }: CommandOptions): object {
  const what = typeof command === "string" ? { command } : { args: command };
  return { ...what, cwd, env, timeout_ms: wholeMs(timeoutMs), trace };
}
