import { typeOfKey } from "../../common/key.ts";
import { encode } from "../../proto/format/index.ts";
import { BacklogFormat } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { ClaimedObject, ClaimedUnit } from "../store/store.ts";
import type { Residents } from "./residents.ts";

interface SheddingNeeds {
  readonly incarnationId: string;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly residents: Residents;
}

/**
 * Sends the members whose type a release has removed to the Entry Spot and back into the store, so that their room can
 * start. Resolves with the rest of the unit. Undefined if it has no such member.
 */
export function shedMembers(needs: SheddingNeeds, claimed: ClaimedUnit): Promise<ClaimedUnit> | undefined {
  const isLeftover = ({ key }: ClaimedObject): boolean =>
    !needs.residents.types.has(typeOfKey(key)) && needs.directory.isRemoved(typeOfKey(key));
  const leftovers = claimed.objects.length > 1 ? claimed.objects.filter(isLeftover) : [];
  return leftovers.length === 0 ? undefined : shed(needs, claimed, leftovers);
}

async function shed(
  { session, incarnationId }: SheddingNeeds,
  claimed: ClaimedUnit,
  leftovers: readonly ClaimedObject[],
): Promise<ClaimedUnit> {
  const operation = session.newOperation();
  const swaps = leftovers.map(({ key }) => ({
    objects: [{ key, epoch: claimed.epoch }],
    join: { spot: "", shared: false },
  }));
  const epochs = await session.run((store, caller) => store.swap(caller, operation, incarnationId, swaps));
  const parkings = leftovers.map((object, index) => ({
    objects: [{ key: object.key, epoch: epochs[index] ?? 0 }],
    backlog: backlogOf(claimed, [object]),
    crashed: claimed.cause === "crashed",
  }));
  await session.run((store, caller) => store.park(caller, parkings));
  const objects = claimed.objects.filter((object) => !leftovers.includes(object));
  const members = claimed.members.filter((member) => !leftovers.some(({ key }) => key === member));
  return { ...claimed, objects, members, backlog: backlogOf(claimed, objects) };
}

/** The part of the unit's backlog that belongs to `objects`. */
function backlogOf({ backlog, objects: all }: ClaimedUnit, objects: readonly ClaimedObject[]): Uint8Array | undefined {
  if (backlog === undefined) return undefined;
  const whole = BacklogFormat.decode(backlog);
  const mailbox = whole.mailbox.filter(({ call }) => objects.some(({ key }) => key === call?.key));
  const outbox = whole.outbox
    .map((call) => ({ ...call, origin: objects.indexOf(all[call.origin] as ClaimedObject) }))
    .filter(({ origin }) => origin >= 0);
  return mailbox.length + outbox.length === 0 ? undefined : encode(BacklogFormat, { ...whole, mailbox, outbox });
}
