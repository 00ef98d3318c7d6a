// What calls return and callbacks receive. Text in these can be of the agent's choosing.

/** Something that was refused, the rule that refused it, and what would allow it. */
export interface Denial {
  kind: string;
  target: string;
  rule: string;
  remedy: string;
}

/** How a command ended. */
export interface Exit {
  status: number;
  /** "exit", "signal", or a limit such as "time" or "memory". */
  reason: string;
  denials: Denial[];
}

/** How a command ended, and its output as text. */
export interface Result extends Exit {
  stdout: string;
  stderr: string;
  /** There was more output than `maxOutput`. */
  truncated: boolean;
}

export interface ShellResult extends Result {
  /** The shell's working directory afterwards. */
  cwd: string;
}

/** How a sandbox ended. */
export interface Ending {
  status: number;
  reason: string;
  /** Files that were lost with the throw-away home. */
  discarded: string[];
  /** Why carrel had to end it. */
  error?: string;
}

/** A file, a folder or a link. */
export interface Entry {
  name: string;
  type: "file" | "folder" | "symlink" | "other";
  size: number;
  mode: number;
  /** In RFC 3339, as `new Date` takes it. */
  modified: string;
  target?: string;
}

/** A host of `network.ask` that connections are waiting for. */
export interface Question {
  host: string;
  port: number;
  /** The entry of `network.ask` that matched. */
  rule: string;
  /** Aborts once the question is over, as by its timeout or an operator's answer. */
  signal: AbortSignal;
}

/** Yes allows the host and port for the rest of the sandbox's life. The client inside sees the reason for a no. */
export type Answer = boolean | { allow: false; reason: string };

/** A line of the sandbox's log. */
export interface SandboxEvent {
  /** In RFC 3339, as `new Date` takes it. */
  time: string;
  kind: string;
  target: string;
  allowed: boolean;
  rule: string;
  remedy: string;
  count: number;
}
