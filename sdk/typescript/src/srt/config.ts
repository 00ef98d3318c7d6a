// The types of srt's library. docs/migration.md says what each key of the settings does.

type PathEntry = string | { path: string; literal: true };

export interface NetworkConfig {
  allowedDomains: string[];
  deniedDomains: string[];
  strictAllowlist?: boolean;
  allowUnixSockets?: string[];
  allowLocalBinding?: boolean;
  allowMachLookup?: string[];
  httpProxyPort?: number;
  socksProxyPort?: number;
  [key: string]: unknown;
}

export interface FilesystemConfig {
  denyRead: PathEntry[];
  allowRead?: PathEntry[];
  allowWrite: PathEntry[];
  denyWrite: PathEntry[];
  disabled?: boolean;
  [key: string]: unknown;
}

/** For each part of a command, or "*", the parts of violations that are not to be reported. */
export type IgnoreViolationsConfig = Record<string, string[]>;

export interface SandboxRuntimeConfig {
  network: NetworkConfig;
  filesystem: FilesystemConfig;
  ignoreViolations?: IgnoreViolationsConfig;
  enableWeakerNestedSandbox?: boolean;
  git?: { safeDirectories?: string[] };
  [key: string]: unknown;
}

export interface NetworkHostPattern {
  host: string;
  port: number | undefined;
}

export type SandboxAskCallback = (params: NetworkHostPattern) => Promise<boolean | { allow: false; reason: string }>;

export interface WrapWithSandboxOptions {
  /** The key of this run's violations. By default, the command. */
  commandId?: string;
  /** What its violations give as their command. */
  commandText?: string;
}

export interface SandboxDependencyCheck {
  errors: string[];
  warnings: string[];
}

export interface FsReadRestrictionConfig {
  denyOnly: string[];
  allowWithinDeny?: string[];
}

export interface FsWriteRestrictionConfig {
  allowOnly: string[];
  denyWithinAllow: string[];
}

export interface NetworkRestrictionConfig {
  allowedHosts?: string[];
  deniedHosts?: string[];
}

export function pathsOf(entries: PathEntry[] = []): string[] {
  return entries.map((entry) => (typeof entry === "string" ? entry : entry.path));
}

/**
 * Returns the settings for one command. As under srt, a list of its own replaces the
 * manager's, but for git's safe directories, and the network's rules stay the manager's.
 */
export function withOverrides(base: SandboxRuntimeConfig, own: Partial<SandboxRuntimeConfig>): SandboxRuntimeConfig {
  const merged = { ...base, ...defined(own), network: base.network, filesystem: base.filesystem };
  if (own.filesystem) merged.filesystem = { ...base.filesystem, disabled: undefined, ...defined(own.filesystem) };
  if (own.git) merged.git = { safeDirectories: [base, own].flatMap((config) => config.git?.safeDirectories ?? []) };
  return merged;
}

function defined(values: object): object {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));
}

/** A callback is kept as `true`, so that carrel refuses a rule that it cannot honour, and does not miss it. */
export function toJson(config: unknown): string {
  return JSON.stringify(config, (_, value: unknown) => (typeof value === "function" ? true : value));
}
