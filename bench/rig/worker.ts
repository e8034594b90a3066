// Calls between the harness and the programs that it starts, over Node's IPC channel.
import type { ChildProcess } from "node:child_process";

/** A program's functions, as the harness calls them. */
export type Remote<Api> = {
  readonly [Name in keyof Api]: Api[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

interface Call {
  readonly id: number;
  readonly name: string;
  readonly args: unknown[];
}

type Answer = { readonly id: number } & ({ readonly value: unknown } | { readonly error: string });

/** Answer 0 lists the functions, and says that the program is ready. */
const greeting = 0;

/** The value that the harness started this program with. */
export function given<Settings>(): Settings {
  return JSON.parse(process.argv[2]!) as Settings;
}

export function expose<Api extends object>(api: Api): void {
  const answer = async ({ id, name, args }: Call): Promise<Answer> => {
    try {
      return { id, value: await (api as Record<string, (...args: unknown[]) => unknown>)[name]!(...args) };
    } catch (caught) {
      return { id, error: caught instanceof Error ? (caught.stack ?? caught.message) : String(caught) };
    }
  };
  process.on("message", (call: Call) => void answer(call).then((reply) => process.send!(reply)));
  process.on("disconnect", () => process.exit(1));
  process.send!({ id: greeting, value: Object.keys(api) });
}

/** Resolves once the program has called `expose`. */
export async function attach<Api>(name: string, child: ChildProcess): Promise<Remote<Api>> {
  const waiting = new Map<number, (answer: Answer) => void>();
  const answerTo = (id: number): Promise<unknown> =>
    new Promise((resolve, reject) =>
      waiting.set(id, (answer) => {
        waiting.delete(id);
        if ("error" in answer) reject(new Error(`${name}: ${answer.error}`));
        else resolve(answer.value);
      }),
    );
  const abandon = (): void => waiting.forEach((settle, id) => settle({ id, error: "the process has ended" }));
  child.on("message", (answer: Answer) => waiting.get(answer.id)?.(answer)).on("close", abandon);

  let lastId = greeting;
  const functions = ((await answerTo(greeting)) as string[]).map((method) => [
    method,
    (...args: unknown[]) => {
      const answered = answerTo(++lastId);
      child.send({ id: lastId, name: method, args }, (error) => error && abandon());
      return answered;
    },
  ]);
  return Object.fromEntries(functions) as Remote<Api>;
}
