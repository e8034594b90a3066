import { isDeepStrictEqual, types } from "node:util";
import { HandoverError } from "../../common/error.ts";
import type { Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { propertyStep } from "../codec/uncarriable.ts";
import { ActionAlarm } from "../link/agenda.ts";
import { bodyOf } from "./image.ts";
import type { LiveObject, ObjectQueue, Services } from "./object.ts";

// Finds changes to state that no turn made. Nothing saves those, and once the object has moved they go to a dead copy.

/** A larger queue is not worth encoding twice for each turn. */
const watched = { bytes: 256 * 2 ** 10, members: 64, elements: 4_096 };
/** So many copies that have left the host are looked at this often, for this long. */
const copies = { kept: 64, everyMs: 1_000, forMs: 10_000 };

interface Snapshot {
  readonly state: unknown;
  readonly bytes: Uint8Array;
}

function report({ key, uplink }: LiveObject, what: string): void {
  const advice = "change state only in a handler, a timer of `self.timers` or a hook";
  uplink.log.error(
    { key, err: new HandoverError("TurnEnded", `${what}; ${advice}`) },
    "state was changed outside a turn",
  );
}

/** A move encodes each state anyway, so comparing that with the last capture is free. The change goes along. */
export function reportStrayChanges(objects: readonly LiveObject[], images: readonly Image[]): void {
  objects.forEach((object, index) => {
    const { blueprint, lastImage, lent, queue, services } = object;
    const image = images[index]!;
    const isComparable = blueprint.hasPlainState && blueprint.migrateTo.size === 0 && object.wasCaptured;
    if (image.unsaved || lent || queue.mayShare || !isComparable || typeof lastImage !== "object") return;
    if (Buffer.compare(bodyOf(lastImage), bodyOf(image.bytes)) === 0) return;
    image.unsaved = true;
    if (!services.catalogue.isStrict) report(object, "the state differs from what its last turn left");
  });
}

/** For when a developer is watching: it encodes the states after every turn and before the next, and names the path. */
export class StateWatch {
  readonly #services: Services;
  readonly #snapshots = new WeakMap<LiveObject, Snapshot>();
  readonly #copies: LiveObject[] = [];
  readonly #alarm = new ActionAlarm(() => this.#checkCopies());
  #looksUntil = -Infinity;

  constructor(services: Services) {
    this.#services = services;
  }

  /** A turn of the queue has ended. */
  note(queue: ObjectQueue): void {
    if (queue.phase === "gone") return;
    const isWatched = queue.captureBytes <= watched.bytes && (queue.members?.size ?? 0) <= watched.members;
    queue.isWatched = isWatched;
    if (isWatched) for (const object of queue.objects) this.#takeSnapshot(object);
  }

  check(queue: ObjectQueue): void {
    if (queue.isWatched && queue.turn === undefined) for (const object of queue.objects) this.#compare(object);
  }

  /** The object has left this host, and its close hook has run. */
  keepCopy(object: LiveObject): void {
    // The others of its unit may have taken some of its values along, and go on changing them.
    if (object.queue.mayShare || object.queue.turn !== undefined || !this.#snapshots.has(object)) return;
    const { agenda, clock } = this.#services.uplink;
    this.#takeSnapshot(object);
    if (this.#copies.push(object) > copies.kept) this.#copies.shift();
    this.#looksUntil = clock.now() + copies.forMs;
    agenda.setAtLatest(this.#alarm, clock.now() + copies.everyMs);
  }

  checkAll(objects: Iterable<LiveObject>): void {
    for (const { queue, key } of objects) if (queue.root.key === key) this.check(queue);
    this.#checkCopies();
  }

  #checkCopies(): void {
    const { agenda, clock } = this.#services.uplink;
    for (const copy of this.#copies) this.#compare(copy);
    if (clock.now() < this.#looksUntil) agenda.set(this.#alarm, clock.now() + copies.everyMs);
  }

  #takeSnapshot(object: LiveObject): void {
    const bytes = encoded(object, (values) => this.#reportUnseen(object, values));
    if (bytes === undefined) this.#snapshots.delete(object);
    else this.#snapshots.set(object, { state: object.state, bytes });
  }

  #compare(object: LiveObject): void {
    const snapshot = this.#snapshots.get(object);
    // The SDK itself replaces a state, as when it undoes a turn.
    if (snapshot === undefined || snapshot.state !== object.state) return;
    const bytes = encoded(object);
    if (bytes !== undefined && Buffer.compare(bytes, snapshot.bytes) === 0) return;
    this.#snapshots.delete(object);
    const path = `state${stepsToChange(object.blueprint.codec.decode(snapshot.bytes), object.state)}`;
    report(
      object,
      object.gone ? `${path} was changed after the object had left this host, and that is lost` : `${path} was changed`,
    );
  }

  /** Looks for what would cost too much to look for in every capture. */
  #reportUnseen({ blueprint, key }: LiveObject, values: ReadonlySet<object>): void {
    const { catalogue, uplink } = this.#services;
    for (const value of values) {
      const unseen = types.isProxy(value)
        ? "a Proxy"
        : hasHiddenProperty(value)
          ? "an array with a hidden property"
          : undefined;
      if (unseen === undefined || !catalogue.warnsOnce(blueprint, unseen)) continue;
      const err = new HandoverError(
        "NotSerializable",
        `the state holds ${unseen}, of which only the plain data is carried`,
      );
      uplink.log.error({ key, err }, "a state would not come back as it is");
    }
  }
}

function encoded(
  { blueprint, state, blank }: LiveObject,
  list?: (values: ReadonlySet<object>) => void,
): Uint8Array | undefined {
  try {
    return blueprint.hasPlainState && !blank
      ? blueprint.codec.encode(state, "state", { skims: true, list })
      : undefined;
  } catch {
    // A capture reports a state that cannot be carried.
    return undefined;
  }
}

function hasHiddenProperty(value: object): boolean {
  const length = Array.isArray(value) || types.isTypedArray(value) ? value.length : Infinity;
  if (length > watched.elements) return false;
  return Reflect.ownKeys(value).length > Object.keys(value).length + (Array.isArray(value) ? 1 : 0);
}

/** The path of the first difference, as far as it leads through plain properties. */
function stepsToChange(before: unknown, after: unknown, depth: number = 0): string {
  if (typeof before !== "object" || typeof after !== "object" || !before || !after || depth === 8) return "";
  const [old, now] = [before, after] as [Record<string, unknown>, Record<string, unknown>];
  const key = [...Object.keys(now), ...Object.keys(old)].find((each) => !isDeepStrictEqual(old[each], now[each]));
  if (key === undefined) return "";
  return (Array.isArray(now) ? `[${key}]` : propertyStep(key)) + stepsToChange(old[key], now[key], depth + 1);
}
