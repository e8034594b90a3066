import { execFile } from "node:child_process";
import { promisify } from "node:util";

const backedBytes = 512 * 2 ** 20;

/**
 * A virtual machine may hand its free memory back to its host, and whoever touches it next pays many times the usual
 * price. That would fall on one contender and not the next, so work that fills memory is timed right after this.
 */
export async function backFreeMemory(): Promise<void> {
  await promisify(execFile)(process.execPath, ["-e", `Buffer.alloc(${backedBytes}, 1)`]);
}
