import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { Socket } from "node:net";
import { createInterface } from "node:readline";

import { binary } from "./binary.js";
import { type ErrorReply, fromReply, InvalidRequestError, ServerLostError } from "./errors.js";

const maxLine = 16 << 20;
const exitPatienceMs = 10_000;

/** Gets the notifications of one sandbox, and "server.lost". */
export type Listener = (method: string, params: object, sandbox: string) => void;

export interface RequestOptions<T> {
  signal?: AbortSignal | undefined;
  /** Gets the result if the request succeeds although it was aborted. */
  undo?: (result: T) => void;
  /** For a request that starts a sandbox. */
  listener?: Listener;
}

interface Pending {
  resolve: (result: never) => void;
  reject: (error: Error) => void;
  listener: Listener | undefined;
}

interface Notification {
  method: string;
  params: { sandbox: string };
}

interface Reply {
  id: number;
  result?: { id: string };
  error?: ErrorReply;
}

let shared: Server | undefined;

/** One `carrel serve`, which holds any number of sandboxes. It keeps Node running only while a call waits. */
export class Server {
  readonly isLocal: boolean;
  readonly #name: string;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #exited: Promise<void>;
  readonly #pending = new Map<number, Pending>();
  readonly #listeners = new Map<string, Listener>();
  #early: Notification[] = [];
  #nextId = 1;
  #holds = 0;
  #lost: ServerLostError | undefined;

  /** Returns this program's local server, and starts one if there is none or it was lost. */
  static shared(): Server {
    if (!shared?.alive) shared = new Server();
    return shared;
  }

  /**
   * @param command Any that leads to a server, such as `["ssh", "host", "carrel", "serve"]`.
   * It cannot prompt for a password.
   */
  constructor(command?: readonly string[]) {
    const [program = "", ...args] = command ?? [binary(), "serve"];
    this.isLocal = command === undefined;
    this.#name = [program, ...args].join(" ");
    // In a session of its own it outlives a Ctrl-C, so the program can end its sandboxes in good order.
    const child = spawn(program, args, { detached: true });
    this.#child = child;
    let lastWords = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => (lastWords = (lastWords + text).slice(-4096)));
    // A broken pipe is reported once the child has exited.
    child.stdin.on("error", () => undefined);
    child.on("error", (cause) => {
      const remedy = this.isLocal ? "put carrel on PATH, or set CARREL_BINARY" : "";
      this.#fail(new ServerLostError(`cannot start ${this.#name}: ${cause.message}`, remedy));
    });
    // What a launcher leaves behind, such as ssh's shared connection, may hold its pipes open.
    child.on("exit", () => {
      setTimeout(() => {
        child.stdout.destroy();
        child.stderr.destroy();
      }, 1000).unref();
    });
    this.#exited = new Promise((resolve) => {
      child.on("close", (status, signal) => {
        const how = signal ?? `status ${String(status)}`;
        this.#fail(new ServerLostError(`${this.#name} exited with ${how}\n${lastWords}`.trim()));
        resolve();
      });
    });
    createInterface({ input: child.stdout }).on("line", (line) => {
      this.#receive(line);
    });
    this.#setRef("unref");
  }

  /** False once the server is lost or closed. */
  get alive(): boolean {
    return this.#lost === undefined;
  }

  /** Kills the server's sandboxes, and waits for it to exit. */
  async close(): Promise<void> {
    this.#fail(new ServerLostError("the server was closed"));
    this.#child.stdin.end();
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), exitPatienceMs);
    await this.#exited;
    clearTimeout(timer);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Makes a request of the protocol. An abort rejects at once, and cancels the request in the server. */
  async request<T>(method: string, params: object, { signal, undo, listener }: RequestOptions<T> = {}): Promise<T> {
    signal?.throwIfAborted();
    if (this.#lost) throw this.#lost;
    const id = this.#nextId++;
    this.#send({ id, method, params });
    const answer = new Promise<T>((resolve, reject) => this.#pending.set(id, { resolve, reject, listener }));
    if (!signal) return this.keepAliveFor(answer);

    const aborted = new Promise<never>((_, reject) => {
      const abort = (): void => {
        this.notify("request.cancel", { id });
        answer.then(undo, () => undefined);
        reject(signal.reason as Error);
      };
      const forget = (): void => {
        signal.removeEventListener("abort", abort);
      };
      signal.addEventListener("abort", abort, { once: true });
      answer.then(forget, forget);
    });
    return this.keepAliveFor(Promise.race([answer, aborted]));
  }

  /** Sends a request that gets no answer. */
  notify(method: string, params: object): void {
    if (this.alive) this.#send({ method, params });
  }

  /** Keeps Node running until something that depends on the server has settled. */
  async keepAliveFor<T>(promise: Promise<T>): Promise<T> {
    if (this.#holds++ === 0) this.#setRef("ref");
    try {
      return await promise;
    } finally {
      if (--this.#holds === 0) this.#setRef("unref");
    }
  }

  #setRef(method: "ref" | "unref"): void {
    const { stdin, stdout, stderr } = this.#child;
    this.#child[method]();
    for (const pipe of [stdin, stdout, stderr]) if (pipe instanceof Socket) pipe[method]();
  }

  #send(message: { id?: number; method: string; params: object }): void {
    const line = JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n";
    if (Buffer.byteLength(line) > maxLine) {
      throw new InvalidRequestError(`${message.method}: the request is over 16 MiB; use writeFile, or spawn's stdin`);
    }
    this.#child.stdin.write(line);
  }

  #receive(line: string): void {
    try {
      const message = JSON.parse(line) as Notification | Reply;
      if ("method" in message) this.#deliver(message);
      else this.#answer(message);
    } catch {
      const sent = JSON.stringify(line.slice(0, 200));
      this.#fail(new ServerLostError(`${this.#name} sent ${sent}, which is not carrel's protocol`));
      this.#child.kill("SIGKILL");
    }
  }

  #answer({ id, result, error }: Reply): void {
    const pending = this.#pending.get(id);
    if (!pending) return;
    if (error) pending.reject(fromReply(error));
    else pending.resolve(result as never);
    this.#pending.delete(id);
    if (!pending.listener) return;
    if (result) this.#listeners.set(result.id, pending.listener);
    for (const notification of this.#early.splice(0)) this.#deliver(notification);
  }

  #deliver(notification: Notification): void {
    const { method, params } = notification;
    const { sandbox, ...rest } = params;
    const listener = this.#listeners.get(sandbox);
    if (listener) {
      if (method === "sandbox.ended") this.#listeners.delete(sandbox);
      // Outside this call, so that what a callback throws is not taken for a fault of the server's.
      queueMicrotask(() => listener(method, rest, sandbox));
    } else if ([...this.#pending.values()].some((pending) => pending.listener)) {
      // A sandbox can speak before the answer that gives its id.
      this.#early.push(notification);
    }
  }

  #fail(error: ServerLostError): void {
    if (this.#lost) return;
    this.#lost = error;
    for (const pending of this.#pending.values()) pending.reject(error);
    for (const [sandbox, listener] of this.#listeners) listener("server.lost", error, sandbox);
    this.#pending.clear();
    this.#listeners.clear();
    this.#early = [];
  }
}
