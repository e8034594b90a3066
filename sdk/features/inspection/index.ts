import { HandoverError, toFailure } from "../../../common/error.ts";
import type { Inspect } from "../../../proto/gen/handover/app/v1/app_pb.ts";
import { durabilityOf } from "../../core/durability.ts";
import type { Feature } from "../../core/feature.ts";
import type { LiveObject } from "../../core/object.ts";
import type { Uplink } from "../../link/uplink.ts";
import { rosters } from "../membership/roster.ts";
import { sessionsOf } from "../sessions/outlet.ts";
import { timersOf } from "../timers/timers.ts";
import { type Facts, insidesOf } from "./insides.ts";

/** Answers `handover inspect` as the frame comes, outside any turn, so that a turn that hangs can be seen. */
export const inspection: Feature = {
  install: ({ services, objectIn }) => ({
    receive(body) {
      if (body.case === "inspect") answer(services.uplink, body.value, objectIn(body.value.slot));
    },
  }),
};

function answer({ link }: Uplink, { id, focus }: Inspect, object: LiveObject | undefined): void {
  try {
    if (object === undefined) throw new HandoverError("NotFound", "it is just arriving on its host, or leaving it");
    const insides = Buffer.from(JSON.stringify(insidesOf(factsOf(object), focus ?? { path: [], limit: 0 })));
    link.send({ case: "inspected", value: { id, insides } }, insides.length);
  } catch (caught) {
    link.send({ case: "inspected", value: { id, failure: toFailure(caught) } });
  }
}

function factsOf(object: LiveObject): Facts {
  const { key, queue, state, blueprint, blank, flaw } = object;
  const { turn } = queue;
  const now = object.uplink.clock.now();
  const streams = Array.from(
    sessionsOf.get(object)?.outlets.values() ?? [],
    ({ kept }) => [kept.member, kept] as const,
  );
  // The clients of a SpotWide room have their streams with its members.
  for (const member of queue.root === object ? (queue.members?.values() ?? []) : [])
    for (const { kept } of sessionsOf.get(member)?.outlets.values() ?? []) streams.push([member.key, kept]);
  return {
    key,
    now,
    stateVersion: blueprint.stateVersion,
    durability: durabilityOf(queue),
    turn: turn && {
      key: turn.work.object.key,
      handler: turn.tally?.handler ?? turn.handler ?? turn.work.name,
      elapsedMs: Math.round(now - turn.startedAt),
    },
    state: blank ? undefined : { value: state },
    timers: Array.from(timersOf.get(object)?.values() ?? [], (timer) => timer.save(now)),
    roster: rosters.get(object),
    streams,
    notes: [
      ...(blank ? ["It has not started, so it has no state."] : []),
      ...(flaw === undefined ? [] : [`Its state cannot be saved as it is: ${flaw}`]),
    ],
  };
}
