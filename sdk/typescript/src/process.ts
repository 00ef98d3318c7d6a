import { Readable, Writable } from "node:stream";

import { unlessEnded } from "./errors.js";
import { type Link, pieces } from "./link.js";
import type { Exit } from "./results.js";

interface Output {
  chunks: { stream: "stdout" | "stderr"; data: string }[];
  dropped: number;
  eof: boolean;
}

/**
 * A command from `spawn`. As with a child process, read both `stdout` and `stderr`, or `resume()` them:
 * the command waits while its output is unread, unless `overflow` is "drop".
 */
export class Process {
  /** Takes input if the command has `stdin: true` or a terminal. */
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** How many bytes of output were dropped so far, with `overflow: "drop"`. */
  dropped = 0;

  readonly #link: Link;
  readonly #number: number;
  readonly #exit: Promise<Exit>;
  /** The streams that have asked for no more, and how to tell the pump that this has changed. */
  readonly #full = new Set<Readable>();
  #wake: () => void = () => undefined;
  #hasExited = false;

  /** @internal */
  constructor(link: Link, number: number, signal: AbortSignal | undefined) {
    this.#link = link;
    this.#number = number;
    this.stdout = this.#newOutput();
    this.stderr = this.#newOutput();
    this.stdin = new Writable({
      write: (data: Buffer, _, done) => void this.#write(data).then(() => done(), done),
      final: (done) =>
        void this.#call("process.write", { close: true })
          .catch(unlessEnded)
          .then(() => done(), done),
    });
    // A command may exit without reading its input, which must not crash the program. `wait` has the outcome.
    this.stdin.on("error", () => undefined);
    this.#exit = link.call<Exit>("process.wait", { process: number }, { signal });
    void this.#follow();
  }

  /** Waits for the command to exit. */
  wait(): Promise<Exit> {
    return this.#exit;
  }

  /** Sends a signal to the command's process group. */
  async signal(signal: NodeJS.Signals): Promise<void> {
    await this.#call("process.signal", { signal });
  }

  /** Kills the command and all that it started, if it still runs. */
  async kill(): Promise<void> {
    await this.#call("process.kill").catch(unlessEnded);
  }

  /** Changes the size of the command's terminal. */
  async resize(size: { rows: number; columns: number }): Promise<void> {
    await this.#call("process.resize", size);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#link.server.alive) await this.kill();
  }

  #call<T = object>(method: string, params: object = {}): Promise<T> {
    return this.#link.call<T>(method, { process: this.#number, ...params });
  }

  async #write(data: Buffer): Promise<void> {
    for (const piece of pieces(data)) await this.#call("process.write", { data: piece });
  }

  #newOutput(): Readable {
    const makeRoom = (): void => {
      this.#full.delete(stream);
      this.#wake();
    };
    const stream = new Readable({ read: makeRoom });
    // A stream that no one reads must not crash the program with its error. `wait` rejects with it too.
    return stream.on("close", makeRoom).on("error", () => undefined);
  }

  /** Carries the output until the command has ended, and then lets the server forget it. */
  async #follow(): Promise<void> {
    const exited = this.#exit.then(() => {
      this.#hasExited = true;
      this.#wake();
    });
    try {
      await Promise.all([exited, this.#pump()]);
    } catch (error) {
      this.stdout.destroy(error as Error);
      this.stderr.destroy(error as Error);
    }
    this.#link.notify("process.release", { process: this.#number });
  }

  async #pump(): Promise<void> {
    for (let eof = false; !eof;) {
      // After the exit, what is left is no more than the server's buffer.
      while (this.#full.size > 0 && !this.#hasExited) await new Promise<void>((wake) => (this.#wake = wake));
      const output = await this.#call<Output>("process.read");
      for (const chunk of output.chunks) {
        const stream = this[chunk.stream];
        if (stream.destroyed) continue;
        // push may ask for more at once, so the stream counts as full before it.
        this.#full.add(stream);
        if (stream.push(Buffer.from(chunk.data, "base64"))) this.#full.delete(stream);
      }
      this.dropped += output.dropped;
      eof = output.eof;
    }
    this.stdout.push(null);
    this.stderr.push(null);
  }
}
