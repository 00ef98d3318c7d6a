// What can go wrong. A command that fails is no error: see its Result.

/** The base of every error. */
export class CarrelError extends Error {
  /** What would make the call work, if carrel knows. */
  readonly remedy: string;

  constructor(message: string, remedy = "") {
    super(message);
    this.name = new.target.name;
    this.remedy = remedy;
  }
}

/** The profile is wrong, or one of its rules cannot be enforced here. */
export class RefusedError extends CarrelError {}
/** `spawn` found no such program inside. */
export class CommandNotFoundError extends CarrelError {}
/** `spawn` found a file that cannot be executed. */
export class NotExecutableError extends CarrelError {}
/** The sandbox or the process has ended. */
export class EndedError extends CarrelError {}
/** The server has reached one of its limits. */
export class BusyError extends CarrelError {}
/** An argument is wrong, or the server is too old to know it. */
export class InvalidRequestError extends CarrelError {}
/** `carrel serve` did not start, has exited or was closed. Its sandboxes are gone. */
export class ServerLostError extends CarrelError {}

/** A file call failed. */
export class FileError extends CarrelError {
  /** As in Node's own errors, such as "ENOENT". */
  readonly code: string;

  constructor(message: string, remedy = "", code = "") {
    super(message, remedy);
    this.code = code;
  }
}

export interface ErrorReply {
  code: number;
  message: string;
  data?: { kind?: string; remedy?: string; errno?: string };
}

const byKind: Record<string, typeof CarrelError> = {
  refused: RefusedError,
  not_found: CommandNotFoundError,
  not_executable: NotExecutableError,
  ended: EndedError,
  busy: BusyError,
};

export function fromReply({ code, message, data }: ErrorReply): CarrelError {
  if (code < 0) return new InvalidRequestError(message);
  if (data?.kind === "file") return new FileError(message, data.remedy, data.errno);
  return new (byKind[data?.kind ?? ""] ?? CarrelError)(message, data?.remedy);
}

/** For a call that only makes sure that something has ended. */
export function unlessEnded(error: unknown): void {
  if (!(error instanceof EndedError)) throw error;
}
