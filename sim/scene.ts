import { Callers } from "./callers.ts";
import { Clients } from "./clients.ts";
import { Delays } from "./delays.ts";
import { Memberships } from "./memberships.ts";
import { Oracle } from "./oracle.ts";
import { type Carriage, drawCarriage } from "./parts/policies.ts";
import { type Pod, type Program, World } from "./world.ts";

/** What a game is played in: a world, those who call into it, and those who check it. */
export abstract class Scene extends World {
  readonly oracle: Oracle = new Oracle(this);
  readonly delays: Delays = new Delays(this);
  readonly memberships: Memberships = new Memberships(this);
  readonly callers: Callers = new Callers(this);
  readonly clients: Clients = new Clients(this);
  private readonly carriages = new Map<string, Carriage>();

  abstract addPod(serves: boolean, version?: string, revision?: string): Pod;
  abstract killApp(pod: Pod): void;

  /** How a type's state travels. It is the same on every host. */
  carriageOf(type: string): Carriage {
    if (!this.carriages.has(type)) this.carriages.set(type, drawCarriage(this.dice, this.profile.periodic));
    return this.carriages.get(type)!;
  }

  /** For a type with no quick timer. */
  isConfirmed(type: string): boolean {
    return (this.carriageOf(type).durability ?? "confirmed") === "confirmed";
  }

  get hasPinnedType(): boolean {
    return [...this.carriages.values()].some(({ policy }) => policy === "pinned");
  }
}

/** An app process that serves games. */
export interface HostProgram extends Program {
  readonly scene: Scene;
}
