import { spawnSync } from "node:child_process";
import { homedir } from "node:os";
import { setImmediate } from "node:timers/promises";

import { binary } from "../binary.js";
import { RefusedError } from "../errors.js";
import type * as srt from "./config.js";
import { pathsOf, toJson, withOverrides } from "./config.js";
import { type Job, Session } from "./session.js";
import { keyOf, SandboxViolationStore, toViolation } from "./violations.js";

type Config = srt.SandboxRuntimeConfig;

const closed: Config = {
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: [], denyWrite: [] },
};

/** srt's SandboxManager. Each has its own settings, callback and violations. */
export class Manager {
  readonly askCallbackDenyReason = true;
  readonly #store = new SandboxViolationStore(() => this.#session?.catchUp());
  #session: Session | undefined;
  #isInitialized = false;
  #config: Config | undefined;
  /** The folder whose Claude Code settings are in force while there is no config. */
  #project: string | undefined;
  #ask: srt.SandboxAskCallback | undefined;
  #trace = false;

  // The methods are arrow functions, since programs take them off srt's plain object.

  /** Without a config it reads Claude Code's settings. As under srt, a second call before `reset` does nothing. */
  initialize = async (config?: Config, ask?: srt.SandboxAskCallback, enableLogMonitor = false): Promise<void> => {
    if (this.#isInitialized) return;
    if (config) {
      this.updateConfig(config);
    } else {
      const project = process.cwd();
      this.#open().check({ project });
      this.#project = project;
      this.#open().publish(undefined);
      this.#config = undefined;
    }
    this.#ask = ask;
    this.#trace = enableLogMonitor;
    this.#isInitialized = true;
    return Promise.resolve();
  };

  /** The hosts change for commands that are running too, and the rest for those that are wrapped from now on. */
  updateConfig = (config: Config): void => {
    const session = this.#open();
    session.check({ settings: session.save(config) });
    session.publish(config);
    this.#config = JSON.parse(toJson(config)) as Config;
  };

  /** Resolves to a string to spawn with a shell. */
  wrapWithSandbox = async (
    command: string,
    binShell = "bash",
    customConfig?: Partial<Config>,
    abortSignal?: AbortSignal,
    { commandId = command, commandText = command }: srt.WrapWithSandboxOptions = {},
  ): Promise<string> => {
    // A turn of the event loop takes in the connections of commands that ran under spawnSync.
    await setImmediate(undefined, { signal: abortSignal });
    const names = { key: keyOf(commandId), text: commandText.slice(0, 4096) };
    const job = { ...this.#rules(customConfig), ...names, ask: this.#ask !== undefined, trace: this.#trace };
    return [...this.#open().launcher(job), "--", binShell, "-c", command].map(quote).join(" ");
  };

  wrapWithSandboxArgv = async (
    command: string,
    binShell?: string,
    customConfig?: Partial<Config>,
    abortSignal?: AbortSignal,
    _cwd?: string,
    options?: srt.WrapWithSandboxOptions,
  ): Promise<{ argv: string[]; env: NodeJS.ProcessEnv }> => {
    const wrapped = await this.wrapWithSandbox(command, binShell, customConfig, abortSignal, options);
    return { argv: [binShell ?? "/bin/bash", "-c", wrapped], env: process.env };
  };

  /** Commands that still run lose their network. As under srt, the config and the violations stay. */
  reset = (): Promise<void> => {
    this.#session?.catchUp();
    this.#session?.close();
    this.#session = undefined;
    this.#isInitialized = false;
    this.#ask = undefined;
    return Promise.resolve();
  };

  getSandboxViolationStore = (): SandboxViolationStore => this.#store;

  annotateStderrWithSandboxFailures = (command: string, stderr: string): string => {
    const lines = this.#store.getViolationsForCommand(command).map((violation) => violation.line);
    return lines.length === 0 ? stderr : [stderr, "<sandbox_violations>", ...lines, "</sandbox_violations>"].join("\n");
  };

  checkDependencies = (): srt.SandboxDependencyCheck => {
    const { status, stdout, error } = spawnSync(binary(), ["doctor"], { encoding: "utf8" });
    return { errors: status === 0 ? [] : [error?.message ?? stdout.trim()], warnings: [] };
  };

  checkDependenciesAsync = (): Promise<srt.SandboxDependencyCheck> => Promise.resolve(this.checkDependencies());
  isSupportedPlatform = (): boolean => process.platform === "linux" || process.platform === "darwin";
  isSandboxingEnabled = (): boolean => this.#config !== undefined || this.#project !== undefined;
  waitForNetworkInitialization = (): Promise<boolean> => Promise.resolve(this.#isInitialized);
  /** A command leaves no placeholder on the host, so there is nothing to clean up. */
  cleanupAfterCommand = (): void => undefined;

  getConfig = (): Config | undefined => this.#config;
  getAllowUnixSockets = (): string[] | undefined => this.#config?.network.allowUnixSockets;
  getAllowLocalBinding = (): boolean | undefined => this.#config?.network.allowLocalBinding;
  getAllowMachLookup = (): string[] | undefined => this.#config?.network.allowMachLookup;
  getIgnoreViolations = (): srt.IgnoreViolationsConfig | undefined => this.#config?.ignoreViolations;
  getEnableWeakerNestedSandbox = (): boolean | undefined => this.#config?.enableWeakerNestedSandbox;
  /** carrel enforces every glob. */
  getLinuxGlobPatternWarnings = (): string[] => [];

  // Each command has a gateway of its own, and none listens on the host.
  getProxyPort = (): number | undefined => this.#config?.network.httpProxyPort;
  getSocksProxyPort = (): number | undefined => this.#config?.network.socksProxyPort;
  getProxyAuthToken = (): string | undefined => undefined;
  getLinuxHttpSocketPath = (): string | undefined => undefined;
  getLinuxSocksSocketPath = (): string | undefined => undefined;

  getFsReadConfig = (): srt.FsReadRestrictionConfig => {
    const files = this.#config?.filesystem.disabled ? undefined : this.#config?.filesystem;
    return { denyOnly: pathsOf(files?.denyRead), allowWithinDeny: pathsOf(files?.allowRead) };
  };

  getFsWriteConfig = (): srt.FsWriteRestrictionConfig => {
    const files = this.#config?.filesystem;
    if (files?.disabled) return { allowOnly: ["/"], denyWithinAllow: [] };
    const allowOnly = [...getDefaultWritePaths(), ...pathsOf(files?.allowWrite)];
    return { allowOnly, denyWithinAllow: pathsOf(files?.denyWrite) };
  };

  getNetworkRestrictionConfig = (): srt.NetworkRestrictionConfig => {
    if (!this.#config) return {};
    const { allowedDomains: allowedHosts, deniedDomains: deniedHosts } = { ...closed.network, ...this.#config.network };
    return deniedHosts.length > 0 ? { allowedHosts, deniedHosts } : { allowedHosts };
  };

  #rules(own: Partial<Config> | undefined): Job {
    if (this.#config || !this.#project) {
      return { settings: this.#open().save(withOverrides(this.#config ?? closed, own ?? {})) };
    }
    if (own) throw new RefusedError("a command cannot have a config of its own on top of Claude Code's settings");
    return { project: this.#project };
  }

  #open(): Session {
    return (this.#session ??= new Session({
      ask: async (question) => {
        if (this.#config?.network.strictAllowlist) return { allow: false };
        // Only true allows, and a program without types can answer anything.
        const answer: unknown = await this.#ask?.(question);
        const { allow, reason } = Object(answer) as { allow?: unknown; reason?: unknown };
        return {
          allow: answer === true,
          reason: allow === false && typeof reason === "string" ? reason : "user denied",
        };
      },
      refused: (refusal) => {
        const violation = toViolation(refusal, this.#config?.ignoreViolations);
        if (violation) this.#store.addViolation(violation);
      },
    }));
  }
}

/** What every command can write, unless `denyRead` covers it. */
export function getDefaultWritePaths(): string[] {
  const devices = ["/dev/stdout", "/dev/stderr", "/dev/null", "/dev/tty"];
  return [...devices, "/tmp/claude", `${homedir()}/.npm/_logs`, `${homedir()}/.claude/debug`];
}

function quote(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`;
}
