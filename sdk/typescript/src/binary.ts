import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** Returns $CARREL_BINARY, else the binary that this package carries, else "carrel". */
export function binary(): string {
  const chosen = process.env.CARREL_BINARY;
  if (chosen) return chosen;
  const carried = fileURLToPath(new URL(`../bin/${process.platform}-${process.arch}/carrel`, import.meta.url));
  return existsSync(carried) ? carried : "carrel";
}
