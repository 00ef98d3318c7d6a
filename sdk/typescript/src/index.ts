export * from "./draft.js";
export {
  BusyError,
  CarrelError,
  CommandNotFoundError,
  EndedError,
  FileError,
  InvalidRequestError,
  NotExecutableError,
  RefusedError,
  ServerLostError,
} from "./errors.js";
export type * from "./options.js";
export type { Process } from "./process.js";
export type * from "./profile.js";
export type * from "./results.js";
export { Sandbox, type Shell } from "./sandbox.js";
export { Server } from "./server.js";
