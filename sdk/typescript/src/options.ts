import type { Abortable } from "./link.js";
import type { Profile } from "./profile.js";
import type { Answer, Question, SandboxEvent } from "./results.js";
import type { Server } from "./server.js";

export interface StartOptions extends Abortable {
  /** A preset's or a profile's name, a file, a list of those, or the profile itself. */
  profile?: Profile | string | readonly string[];
  /** The agent's name, which is `${name}` in the profile. */
  name?: string;
  /** The working directory, in place of the profile's or this program's. */
  cwd?: string;
  /** Variables to set inside. */
  env?: Readonly<Record<string, string>>;
  /** Variables for the profile to read, such as a secret's. */
  callerEnv?: Readonly<Record<string, string>>;
  /** Keeps the changes to the working directory in the `Draft` of this name, away from the host. */
  draft?: boolean;
  backend?: Profile["backend"];
  /** Accepts a backend with weaker walls, where the host allows no other. */
  weak?: boolean;
  /** Reports the files that commands were refused, too. */
  trace?: boolean;
  labels?: Readonly<Record<string, string>>;
  /** Stops the sandbox once it has stood unused for so long. */
  idleMs?: number;
  /** Hears of all that the log would get. */
  onEvent?: (event: SandboxEvent) => void;
  /** By default, `process.emitWarning`. */
  onWarning?: (text: string) => void;
  /** Answers the questions of `network.ask`. If it throws, the answer is no. */
  onAsk?: (question: Question) => Answer | Promise<Answer>;
  /** By default, the one that this program's sandboxes share. */
  server?: Server;
}

/** A string goes to /bin/sh. A list is a program and its arguments. */
export type Command = string | readonly string[];

export interface CommandOptions extends Abortable {
  cwd?: string | undefined;
  env?: Readonly<Record<string, string>> | undefined;
  /** Kills all that the command started. Its status is then 124. */
  timeoutMs?: number | undefined;
  /** Reports the files that the command was refused, too. */
  trace?: boolean | undefined;
}

export interface RunOptions extends CommandOptions {
  stdin?: string | Uint8Array | undefined;
  /** The bytes to keep of each stream: 1 MiB by default, and at most 8 MiB. */
  maxOutput?: number | undefined;
}

export interface SpawnOptions extends CommandOptions {
  /** Gives the command a pipe for its input. */
  stdin?: boolean;
  /** Gives the command a terminal. All of its output is then `stdout`. */
  terminal?: { rows: number; columns: number };
  /** "drop" suits a server whose output no one reads. */
  overflow?: "wait" | "drop";
}

export type ShellOptions = Pick<RunOptions, "timeoutMs" | "maxOutput" | "signal">;

export interface Grant {
  /** Hosts. */
  allow?: readonly string[];
  /** Absolute paths. */
  read?: readonly string[];
  write?: readonly string[];
}
