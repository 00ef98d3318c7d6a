// A backend for deepagents: `createDeepAgent({ backend: new CarrelSandbox(box) })`.

import {
  BaseSandbox,
  type ExecuteResponse,
  type FileDownloadResponse,
  type FileOperationError,
  type FileUploadResponse,
} from "deepagents";

import { FileError, InvalidRequestError, RefusedError } from "./errors.js";
import { type AdapterOptions, defaultTimeoutMs, notesFor } from "./notes.js";
import type { Sandbox } from "./sandbox.js";

const fileErrors: Record<string, FileOperationError> = {
  ENOENT: "file_not_found",
  EACCES: "permission_denied",
  EPERM: "permission_denied",
  EROFS: "permission_denied",
  EISDIR: "is_directory",
};

/** Runs an agent's commands and file tools in a sandbox, which stays the caller's to stop. */
export class CarrelSandbox extends BaseSandbox {
  readonly id: string;

  constructor(
    readonly box: Sandbox,
    private readonly options: AdapterOptions = {},
  ) {
    super();
    this.id = box.id;
  }

  async execute(command: string): Promise<ExecuteResponse> {
    const { timeoutMs = defaultTimeoutMs, maxOutput } = this.options;
    try {
      const result = await this.box.run(`exec 2>&1; ${command}`, { timeoutMs, maxOutput });
      // The shell reports a syntax error before it has joined the streams.
      const output = result.stdout + result.stderr + notesFor(result);
      return { output, exitCode: result.status, truncated: result.truncated };
    } catch (error) {
      if (!isBadInput(error)) throw error;
      return { output: error.message, exitCode: 126, truncated: false };
    }
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    const responses: FileUploadResponse[] = [];
    for (const [path, data] of files) {
      responses.push({ path, error: await this.box.writeFile(path, data).then(() => null, toFileError) });
    }
    return responses;
  }

  downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const download = (path: string): Promise<FileDownloadResponse> =>
      this.box.readFile(path).then(
        (content) => ({ path, content, error: null }),
        (error: unknown) => ({ path, content: null, error: toFileError(error) }),
      );
    return Promise.all(paths.map(download));
  }
}

/** The model wrote the command or the path, so the model is told of these. An exception would end the agent. */
function isBadInput(error: unknown): error is Error {
  return error instanceof InvalidRequestError || error instanceof RefusedError;
}

function toFileError(error: unknown): FileOperationError {
  if (isBadInput(error)) return "invalid_path";
  if (!(error instanceof FileError)) throw error;
  return fileErrors[error.code] ?? "invalid_path";
}
