import { execFile } from "node:child_process";

export interface CommandOptions {
  readonly input?: string;
  readonly cwd?: string;
  readonly signal?: AbortSignal;
}

/** Resolves with the standard output. Rejects with both outputs in the message. */
export function command(argv: readonly string[], { input, cwd, signal }: CommandOptions = {}): Promise<string> {
  const [program = "", ...args] = argv;
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { cwd, signal, maxBuffer: 64 * 2 ** 20 }, (error, stdout) =>
      error ? reject(new Error(`${error.message}${stdout}`)) : resolve(stdout),
    );
    // A program may exit without reading its input.
    child.stdin?.on("error", () => {}).end(input);
  });
}
