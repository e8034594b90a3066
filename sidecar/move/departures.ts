import type { Swapped } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { MeshLink } from "../mesh/link.ts";
import type { AssertedUnit } from "../store/store.ts";
import { Departure, type DepartureNeeds, type DeparturePlan } from "./departure.ts";
import type { WaveEvent } from "./wave.ts";

/** The waves that are leaving this host. */
export class Departures {
  private readonly running = new Map<string, Departure>();
  /**
   * By move: units that the store gave to a target which has not said so. The target may not know yet, so in a new era
   * this host asserts them as they were, and the target's repeat of its swap wins again.
   */
  readonly unconfirmed = new Map<string, { readonly link: MeshLink; readonly units: readonly AssertedUnit[] }>();
  private readonly needs: DepartureNeeds;

  constructor(needs: DepartureNeeds) {
    this.needs = needs;
  }

  start(plan: DeparturePlan): Departure {
    const departure = new Departure(this.needs, plan, this);
    this.running.set(departure.id, departure);
    return departure;
  }

  find(link: MeshLink, move: string): Departure | undefined {
    const departure = this.running.get(move);
    return departure?.link === link ? departure : undefined;
  }

  onSwapped(link: MeshLink, { move, lost }: Swapped): void {
    this.find(link, move)?.onSwapped(lost);
    this.unconfirmed.delete(move);
  }

  onUnconfirmed({ id, link }: Departure, units: readonly AssertedUnit[]): void {
    this.unconfirmed.set(id, { link, units });
  }

  unconfirmedUnits(): AssertedUnit[] {
    return [...this.unconfirmed.values()].flatMap(({ units }) => units);
  }

  onDone({ id }: Departure): void {
    this.running.delete(id);
  }

  onUnreachable(link: MeshLink): void {
    this.tell(link, { kind: "silence" });
  }

  onLinkEnded(link: MeshLink): void {
    this.tell(link, { kind: "target-ended" });
    for (const [move, wave] of this.unconfirmed) if (wave.link === link) this.unconfirmed.delete(move);
  }

  private tell(link: MeshLink, event: WaveEvent): void {
    for (const departure of Array.from(this.running.values())) if (departure.link === link) departure.handle(event);
  }
}
