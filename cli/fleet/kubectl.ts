import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { HandoverError } from "../../common/error.ts";

export interface KubectlFlags {
  readonly namespace?: string;
  readonly context?: string;
  readonly kubeconfig?: string;
}

export interface Tunnel {
  readonly address: string;
  close(): Promise<unknown>;
}

const forwardMs = 30_000;

/** Runs the user's own kubectl, so that every way of logging in to a cluster works as it does there. */
export class Kubectl {
  readonly #flags: string[];

  constructor({ namespace, context, kubeconfig }: KubectlFlags) {
    const given = Object.entries({ namespace, context, kubeconfig }).filter(([, value]) => value !== undefined);
    this.#flags = given.map(([name, value]) => `--${name}=${value}`);
  }

  json<Answer>(args: readonly string[], input?: object): Promise<Answer> {
    return this.#parsed([...args, "--output=json"], input);
  }

  /** The API server's own answer. kubectl's lists leave out the version. */
  raw<Answer>(path: string): Promise<Answer> {
    return this.#parsed(["get", `--raw=${path}`]);
  }

  async #parsed<Answer>(args: readonly string[], input?: object): Promise<Answer> {
    const lines: string[] = [];
    for await (const line of this.lines(args, { input })) lines.push(line);
    return JSON.parse(lines.join("\n")) as Answer;
  }

  /** A free port on this machine's loopback that leads to `port` on the pod's. */
  async forward(pod: string, port: string): Promise<Tunnel> {
    const stop = new AbortController();
    const late = setTimeout(() => stop.abort(), forwardMs);
    const lines = this.lines(["port-forward", "--address=127.0.0.1", `pod/${pod}`, `:${port}`], stop);
    try {
      for (let line = await lines.next(); line.done !== true; line = await lines.next()) {
        const address = /^Forwarding from (\S+)/.exec(line.value)?.[1];
        if (address !== undefined) return { address, close: () => lines.return().catch(() => {}) };
      }
      throw new HandoverError("SidecarUnavailable", `kubectl port-forward gave no port for the pod ${pod}`);
    } finally {
      clearTimeout(late);
    }
  }

  /**
   * Yields kubectl's output as it comes, and throws if kubectl fails. Leaving the loop, or the signal, ends kubectl.
   */
  async *lines(
    args: readonly string[],
    { input, signal }: { input?: object; signal?: AbortSignal } = {},
  ): AsyncGenerator<string, void> {
    // A login plugin may have to ask the user something.
    const stdin = input === undefined ? "inherit" : "pipe";
    const child = spawn("kubectl", [...this.#flags, ...args], { stdio: [stdin, "pipe", "pipe"], signal });
    const kill = (): boolean => child.kill();
    process.once("exit", kill);
    let complaint = "";
    child.stderr?.setEncoding("utf8").on("data", (text: string) => (complaint = (complaint + text).slice(-4_000)));
    child.stdin?.on("error", () => {}).end(JSON.stringify(input));
    const ended = new Promise<NodeJS.ErrnoException | number | null>((resolve) =>
      child.on("error", resolve).on("close", resolve),
    );
    try {
      yield* createInterface({ input: child.stdout as NodeJS.ReadableStream });
      const end = await ended;
      if (end !== 0) throw failureOf(args, end, complaint);
    } finally {
      process.off("exit", kill);
      kill();
    }
  }
}

function failureOf([verb]: readonly string[], end: NodeJS.ErrnoException | number | null, said: string): HandoverError {
  if (end instanceof Error) {
    const why: Record<string, string> = {
      ENOENT: "kubectl is not on PATH. Install it, or give a sidecar's --address for a fleet outside Kubernetes",
      ABORT_ERR: `kubectl ${verb} did not answer in time. Check that the pod's node is Ready`,
    };
    return new HandoverError("SidecarUnavailable", why[end.code ?? ""] ?? `kubectl did not start: ${end.message}`);
  }
  // kubectl's log lines, such as "E0101 12:00:00.000000 ...", repeat what the last line says.
  const lines = said.split("\n").filter((line) => line.trim() !== "" && !/^[EIW]\d{4} /.test(line));
  const cause = `kubectl ${verb} failed: ${lines.join(" ") || `it ended with ${end ?? "a signal"}`}`;
  if (/forbidden/i.test(cause)) return new HandoverError("Refused", `${cause}. Ask for a Role that allows it`);
  if (/ is invalid: /.test(cause)) return new HandoverError("InvalidArgument", cause);
  if (/no matches for kind/.test(cause)) return new HandoverError("NotFound", `${cause}. Install handover's chart`);
  return new HandoverError("SidecarUnavailable", cause);
}
