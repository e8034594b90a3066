// The ledger's Actor for systems that cannot run handover's definitions. It keeps the same state and the same books.
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { deserialize, serialize } from "node:v8";
import { type Books, newBooks, noteMessage, noteTurn, type Receipt } from "../../ledger/books.ts";
import type { ObjectAudit } from "../../ledger/check/evidence.ts";
import type { LedgerMessage, Setup } from "../../ledger/objects.ts";
import { type Padding, paddingFor } from "../../ledger/padding.ts";
import { type CallerApi, callerOf } from "./caller.ts";

export interface PeerSettings {
  /** Of this process. */
  readonly name: string;
  readonly hosts: readonly string[];
  /** A free port for each host, and for "caller". */
  readonly ports: Readonly<Record<string, number>>;
  readonly postgresPort: number | undefined;
}

/** No peer has epochs. */
const epoch = 1;

export class PeerActor {
  readonly #id: string;
  readonly #host: string;
  readonly #books: Books = newBooks();
  #padding: Padding | undefined;

  constructor(id: string, host: string) {
    this.#id = id;
    this.#host = host;
  }

  open({ stateBytes }: Pick<Setup, "stateBytes">): boolean {
    this.#padding = paddingFor(this.#id, stateBytes);
    return true;
  }

  record({ from, number, text }: LedgerMessage): Receipt {
    noteMessage(this.#books, from, number);
    return [number, text, this.#host, epoch, noteTurn(this.#books, this.#host, epoch)];
  }

  /** As text, since the books hold Maps. */
  audit(): string {
    const intact = this.#padding !== undefined;
    const audit: ObjectAudit = { books: this.#books, host: this.#host, epoch, intact, ticking: false, company: [] };
    return serialize(audit).toString("base64");
  }
}

export type PeerHandler = keyof PeerActor;

/** Returns the way to call one Actor. */
export type PeerReach = (id: string) => (handler: PeerHandler, payload: unknown) => Promise<unknown>;

export function peerCaller(reach: PeerReach): CallerApi {
  return callerOf((_kind, _type, id) => {
    const call = reach(id);
    const audit = async (): Promise<unknown> => deserialize(Buffer.from((await call("audit", {})) as string, "base64"));
    return { request: (handler, payload) => (handler === "audit" ? audit() : call(handler as PeerHandler, payload)) };
  });
}

/** Waits until ids are spread over every host and stay where they are, since an Actor that a peer moves loses its state. */
export async function awaitSpread(reach: PeerReach, hosts: readonly string[]): Promise<void> {
  const probes = Array.from({ length: 200 }, (_, i) => reach(`probe-${i}`));
  const message: LedgerMessage = { from: "probe", number: 1, text: "" };
  for (let before: string[] = []; ; await sleep(300)) {
    const owners = await Promise.all(probes.map(async (call) => ((await call("record", message)) as Receipt)[2]));
    const everyHost = hosts.every((host) => owners.includes(host));
    if (everyHost && (hosts.length === 1 || isDeepStrictEqual(owners, before))) return;
    before = owners;
  }
}
