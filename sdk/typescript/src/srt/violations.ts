import type { IgnoreViolationsConfig } from "./config.js";

export interface SandboxViolationEvent {
  line: string;
  command?: string;
  encodedCommand?: string;
  timestamp: Date;
}

/** A line of the file that `carrel srt` appends to. */
export interface Refusal {
  key: string;
  text: string;
  kind: string;
  target: string;
  rule: string;
}

type Subscriber = (violations: SandboxViolationEvent[]) => void;

const kept = 100;

/** The last 100 violations. */
export class SandboxViolationStore {
  readonly #subscribers = new Set<Subscriber>();
  readonly #catchUp: () => void;
  #recent: SandboxViolationEvent[] = [];
  #total = 0;

  /** @param catchUp Adds what has happened since its last call, so that no answer is behind a command's exit. */
  constructor(catchUp: () => void = () => undefined) {
    this.#catchUp = catchUp;
  }

  addViolation(violation: SandboxViolationEvent): void {
    // The agent chooses its targets, which must not close the tag around them or start a line.
    const line = violation.line.replace(/[\p{C}\p{Zl}\p{Zp}]+/gu, " ").replace(/[<>]/g, "");
    this.#total++;
    this.#replace([...this.#recent.slice(1 - kept), { ...violation, line: line.trim() }]);
  }

  getViolations(limit = kept): SandboxViolationEvent[] {
    this.#catchUp();
    return this.#recent.slice(-limit);
  }

  getViolationsForCommand(command: string): SandboxViolationEvent[] {
    const key = keyOf(command);
    return this.getViolations().filter((violation) => violation.encodedCommand === key);
  }

  getCount(): number {
    return this.getViolations().length;
  }

  /** Counts those that were dropped or cleared too. */
  getTotalCount(): number {
    this.#catchUp();
    return this.#total;
  }

  clear(): void {
    this.#catchUp();
    this.#replace([]);
  }

  /** Calls `subscriber` with all the violations, now and after each change. Returns how to stop. */
  subscribe(subscriber: Subscriber): () => void {
    subscriber(this.getViolations());
    this.#subscribers.add(subscriber);
    return () => void this.#subscribers.delete(subscriber);
  }

  #replace(recent: SandboxViolationEvent[]): void {
    this.#recent = recent;
    for (const subscriber of this.#subscribers) subscriber([...recent]);
  }
}

/** srt tells commands apart by their first 100 characters. */
export function keyOf(command: string): string {
  return Buffer.from(command.slice(0, 100)).toString("base64");
}

const operations: Record<string, string> = {
  connect: "network-outbound",
  dns: "network-outbound",
  request: "http-request",
  read: "file-read",
  write: "file-write",
};

/** Returns a refusal in srt's form, unless the settings say to ignore it. */
export function toViolation(refusal: Refusal, ignored: IgnoreViolationsConfig = {}): SandboxViolationEvent | undefined {
  const line = `deny ${operations[refusal.kind] ?? refusal.kind} ${refusal.target} (${refusal.rule})`;
  const isIgnored = Object.entries(ignored).some(
    ([command, parts]) =>
      (command === "*" || refusal.text.includes(command)) && parts.some((part) => line.includes(part)),
  );
  return isIgnored ? undefined : { line, command: refusal.text, encodedCommand: refusal.key, timestamp: new Date() };
}
