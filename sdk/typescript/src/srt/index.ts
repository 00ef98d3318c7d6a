// srt's library (@anthropic-ai/sandbox-runtime), on carrel. docs/migration.md lists the differences.

import { Manager } from "./manager.js";

export type {
  FilesystemConfig,
  FsReadRestrictionConfig,
  FsWriteRestrictionConfig,
  IgnoreViolationsConfig,
  NetworkConfig,
  NetworkHostPattern,
  NetworkRestrictionConfig,
  SandboxAskCallback,
  SandboxDependencyCheck,
  SandboxRuntimeConfig,
  WrapWithSandboxOptions,
} from "./config.js";
export { getDefaultWritePaths, type Manager as ISandboxManager } from "./manager.js";
export { type SandboxViolationEvent, SandboxViolationStore } from "./violations.js";

/** Returns a manager that shares nothing with any other, such as for each of a host's agents. */
export function createSandboxManager(): Manager {
  return new Manager();
}

export const SandboxManager = createSandboxManager();
