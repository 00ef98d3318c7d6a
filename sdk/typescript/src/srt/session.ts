// A manager's folder, through which it steers the commands that it has wrapped.
// internal/cli/srtmanager.go is the other side, and lists the files.

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { createServer, type Server, type Socket } from "node:net";
import { createInterface } from "node:readline";

import { binary } from "../binary.js";
import { RefusedError } from "../errors.js";
import { type NetworkHostPattern, toJson } from "./config.js";
import type { Refusal } from "./violations.js";

export interface Handlers {
  ask: (question: NetworkHostPattern) => Promise<{ allow: boolean; reason?: string }>;
  refused: (refusal: Refusal) => void;
}

/** As srt.Job in internal/tools/srt. */
export interface Job {
  settings?: string;
  project?: string;
  key?: string;
  text?: string;
  ask?: boolean;
  trace?: boolean;
}

/** Nothing in a session keeps Node running. */
export class Session {
  static readonly #open = new Set<Session>();
  static {
    process.on("exit", () => Session.#open.forEach((session) => session.close()));
  }

  readonly #folder = fs.mkdtempSync(`${folderOfManagers()}/`);
  readonly #violations = fs.openSync(`${this.#folder}/violations`, "a+");
  readonly #connections = new Set<Socket>();
  readonly #followers = new Set<Socket>();
  readonly #handlers: Handlers;
  readonly #closeables: { close: () => void }[];
  #offset = 0;

  constructor(handlers: Handlers) {
    this.#handlers = handlers;
    this.#closeables = [
      this.#listen("socket", (socket) => this.#follow(socket)),
      this.#listen("ask", (socket) => this.#answer(socket)),
      fs.watch(`${this.#folder}/violations`, { persistent: false }, () => this.catchUp()),
    ];
    Session.#open.add(this);
  }

  /** Returns the words that run a program under a job's rules. */
  launcher(job: Job): string[] {
    return [binary(), "srt", "--manager", JSON.stringify({ folder: this.#folder, ...job })];
  }

  /** Returns a file with these settings. Commands with the same settings share one. */
  save(config: unknown): string {
    const json = toJson(config);
    const file = `${this.#folder}/${createHash("sha256").update(json).digest("hex").slice(0, 32)}.json`;
    if (!fs.existsSync(file)) fs.writeFileSync(file, json);
    return file;
  }

  /** Throws if a job's command would be refused. */
  check(job: Job): void {
    const [program = "", ...args] = this.launcher(job);
    const { status, stderr, error } = spawnSync(program, [...args, "--dry-run"], {
      stdio: ["ignore", "ignore", "pipe"],
    });
    if (error) throw new RefusedError(error.message, "put carrel on PATH, or set CARREL_BINARY");
    if (status !== 0)
      throw new RefusedError(
        stderr
          .toString()
          .replace(/^Error: /m, "")
          .trim(),
      );
  }

  /** Puts the hosts of these settings in force, for the commands that run and those that start later. */
  publish(config: unknown): void {
    const next = `${this.#folder}/next.json`;
    const current = `${this.#folder}/current.json`;
    if (config === undefined) {
      fs.rmSync(current, { force: true });
      return;
    }
    fs.writeFileSync(next, toJson(config));
    fs.renameSync(next, current);
    for (const follower of this.#followers) follower.write("\n");
  }

  /** Hands over the refusals that have been written since the last call. */
  catchUp(): void {
    if (!Session.#open.has(this)) return;
    const unread = Buffer.alloc(fs.fstatSync(this.#violations).size - this.#offset);
    fs.readSync(this.#violations, unread, { position: this.#offset });
    const whole = unread.subarray(0, unread.lastIndexOf("\n") + 1);
    this.#offset += whole.length;
    for (const line of whole.toString().split("\n").slice(0, -1)) this.#handlers.refused(JSON.parse(line) as Refusal);
  }

  /** Commands that still run lose their network, and those that have not started are refused. */
  close(): void {
    if (!Session.#open.delete(this)) return;
    for (const closeable of this.#closeables) closeable.close();
    for (const connection of this.#connections) connection.destroy();
    fs.closeSync(this.#violations);
    fs.rmSync(this.#folder, { recursive: true, force: true });
  }

  #listen(name: string, serve: (socket: Socket) => void): Server {
    const server = createServer((socket) => {
      this.#connections.add(socket.unref());
      socket.on("error", () => undefined).on("close", () => this.#connections.delete(socket));
      serve(socket);
    });
    // With `exclusive`, a cluster's worker too binds at once.
    return server.listen({ path: `${this.#folder}/${name}`, exclusive: true }).unref();
  }

  #follow(socket: Socket): void {
    this.#followers.add(socket);
    socket.resume().on("close", () => this.#followers.delete(socket));
    // The settings may have changed since the command connected.
    socket.write("\n");
  }

  #answer(socket: Socket): void {
    const lines = createInterface({ input: socket }).on("error", () => undefined);
    lines.once("line", (target) => {
      const colon = target.lastIndexOf(":");
      const question = { host: target.slice(0, colon).replace(/^\[|\]$/g, ""), port: Number(target.slice(colon + 1)) };
      this.#handlers.ask(question).then(
        (answer) => socket.end(JSON.stringify(answer)),
        () => socket.destroy(),
      );
    });
  }
}

/** Every wrapped command is denied this one folder. It depends on no variable, and is short, as a socket's path must be. */
function folderOfManagers(): string {
  const user = process.getuid?.();
  const folder = `${fs.realpathSync("/tmp")}/carrel-srt-${String(user)}`;
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const info = fs.lstatSync(folder);
  if (!info.isDirectory() || info.uid !== user || (info.mode & 0o077) !== 0) {
    throw new RefusedError(`${folder} is not a folder of yours alone`, "remove it");
  }
  return folder;
}
