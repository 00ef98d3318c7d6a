import type { RequestOptions, Server } from "./server.js";

/** Larger data goes in several requests, so that other sandboxes' requests get their turn. */
export const pieceSize = 1 << 20;

export interface Abortable {
  /** An abort rejects the call with the signal's reason, and kills all that the call started. */
  signal?: AbortSignal | undefined;
}

/** One sandbox's side of the connection. */
export class Link {
  constructor(
    readonly server: Server,
    readonly sandbox: string,
  ) {}

  call<T = object>(method: string, params: object = {}, options?: RequestOptions<T>): Promise<T> {
    return this.server.request(method, { sandbox: this.sandbox, ...params }, options);
  }

  notify(method: string, params: object): void {
    this.server.notify(method, { sandbox: this.sandbox, ...params });
  }
}

export function toBuffer(data: string | Uint8Array): Buffer {
  return typeof data === "string" ? Buffer.from(data) : Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

/** Yields the data in base64, in at least one piece. */
export function* pieces(data: string | Uint8Array): Generator<string> {
  const bytes = toBuffer(data);
  for (let start = 0; start === 0 || start < bytes.length; start += pieceSize) {
    yield bytes.toString("base64", start, start + pieceSize);
  }
}

/** Rounds a short time up, since the server takes 0 for no limit. */
export function wholeMs(time: number | undefined): number | undefined {
  if (time === undefined || time === Infinity) return undefined;
  if (Number.isNaN(time)) throw new RangeError("a time is NaN");
  return Math.max(1, Math.round(time));
}
