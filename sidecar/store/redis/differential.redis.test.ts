import fc from "fast-check";
import { expect, test } from "vitest";
import { bytes, leaseMs, text } from "../contract/scene.ts";
import { eraGraceMs } from "../eras.ts";
import { memorySubject } from "../fixtures/memory-subject.ts";
import { RedisServer } from "../fixtures/redis-server.ts";
import { redisSubject } from "../fixtures/redis-subject.ts";
import { StoreRefusal, retentionMs } from "../store.ts";

const rooms = ["room/1", "room/1ÿ"];
const keys = [...rooms, "t/a", "t/\uff5e", "t/😀"];
const weights = {
  claim: 4,
  join: 3,
  swap: 1,
  save: 3,
  park: 2,
  destroy: 1,
  discard: 1,
  export: 1,
  import: 1,
  purge: 1,
  end: 2,
  mark: 1,
  assert: 1,
  renew: 1,
  backUp: 1,
  fault: 1,
  return: 1,
  wait: 1,
};
const rarely = fc.nat(5).map((value) => value === 5);

// Steps name hosts and objects by position, since each store has epochs, eras and beats of its own.
const step = fc.record({
  kind: fc.oneof(...Object.entries(weights).map(([kind, weight]) => ({ arbitrary: fc.constant(kind), weight }))),
  host: fc.nat(2),
  other: fc.nat(2),
  key: fc.constantFrom(...keys),
  spot: fc.constantFrom("", ...rooms, ...rooms),
  operation: fc.constantFrom("x", "y", "z"),
  flags: fc.tuple(fc.boolean(), fc.boolean(), fc.boolean()),
  odd: rarely,
});

/** Plays the steps, and returns every answer and the state after each, with each epoch replaced by its rank. */
async function play(subject, steps) {
  const { store } = subject;
  const hosts = [];
  const ended = [];
  const remembered = new Map();
  const epochs = new Set<number>();
  const transcript = [];
  let [names, observers, rollBack] = [0, 0, () => subject.wipe()];
  let observer;
  let exported = [];

  const register = async (incarnation, returning?) => {
    const { era } = await store.register({ incarnation, info: bytes(incarnation), leaseMs, returning });
    return { incarnation, era, barrier: 0 };
  };
  const observe = async () => {
    await store.end({ incarnation: `observer ${observers++}` });
    observer = await register(`observer ${observers}`);
    await subject.advance(eraGraceMs);
  };
  const comeBack = async (at, finish) => {
    const known = hosts.map(({ incarnation }) => incarnation);
    const returning = { highestEpoch: Math.max(0, ...epochs), known, ended: finish ? ended : [] };
    hosts[at] = await register(known[at], returning).catch(() => register(`host ${names++}`));
    if (finish) await store.assert(hosts[at], [], true);
  };
  await observe();
  for (let at = 0; at < 3; at++) hosts.push(await register(`host ${names++}`));

  let locations = [];
  const perform = async ({ kind, host, other, key, spot, operation, flags: [p, q, r], odd }, index) => {
    const record = locations.find((location) => location?.key === key) ?? { key, epoch: 1, owner: "" };
    const ownerOf = (name) => hosts.find(({ incarnation }) => incarnation === name);
    const owner = (odd ? undefined : ownerOf(record.owner)) ?? hosts[host];
    const unit = [record, ...locations.filter((location) => location?.shared && location.spot === key)];
    const [data, appVersion] = [bytes(`step ${index}`), odd ? "v2" : "v1"];
    switch (kind) {
      case "claim": {
        const first = p ? { id: `first ${index}`, bytes: data } : undefined;
        const claims = [key, ...(q && spot !== "" ? [spot] : [])].map((key) => ({
          key,
          create: !odd,
          appVersion,
          first,
        }));
        return store.claim(hosts[host], operation, claims);
      }
      case "join": {
        const target = ownerOf(locations.find((location) => location?.key === spot)?.owner) ?? hosts[other];
        const join = rooms.includes(key) ? undefined : { spot, shared: p || q };
        return store.swap(target, r ? operation : `${index}`, owner.incarnation, [{ objects: [record], join }]);
      }
      case "swap":
        return store.swap(hosts[other], operation, owner.incarnation, [{ objects: odd ? [record] : unit }]);
      case "save":
        return store.save(owner, [
          (r ? unit : [record]).map((one) => ({ ...one, bytes: data, wakeful: p, stable: q && r })),
        ]);
      case "park": {
        const objects = unit.map((one) => ({ ...one, snapshot: p ? { bytes: data, wakeful: r } : undefined }));
        if (odd) objects.push({ key: "t/none", epoch: 1 });
        return store.park(owner, [{ objects, backlog: q ? data : undefined, crashed: r }]);
      }
      case "destroy":
        return store.destroy(owner, [record]);
      case "discard":
        return store.discard(hosts[host], record);
      case "export": {
        const answer = await store.exportUnits(hosts[host], p ? keys : [key]);
        exported = answer.units;
        return answer;
      }
      case "import": {
        const vacated = q ? locations.filter(Boolean) : unit;
        const alterations = await store.importUnits(hosts[host], operation, {
          units: exported,
          overwrites: p,
          vacated,
        });
        if (r) await store.rouse(hosts[host], [key]);
        return alterations;
      }
      case "purge":
        return store.purge(hosts[host], [{ generation: 1, ...record }], q ? locations.filter(Boolean) : unit);
      case "end":
      case "mark": {
        const { incarnation } = owner;
        const [beat = 0] = (await store.renew(observer, { load: 0, watch: [incarnation] })).beats;
        const unless = kind === "mark" ? { caller: hosts[other], beat: odd ? beat - 1 : beat } : undefined;
        const farewells = p ? new Map(q ? [[observer.incarnation, data]] : []) : undefined;
        if (!(await store.end({ incarnation, unless, farewells, blame: { key, appVersion } }))) return false;
        ended.push(incarnation);
        hosts[hosts.indexOf(owner)] = await register(`host ${names++}`);
        return store.farewell(observer, incarnation);
      }
      case "assert": {
        const objects = remembered.get(key) ?? [];
        return store.assert(
          ownerOf(objects[0]?.owner) ?? hosts[host],
          [{ objects: p ? objects : objects.slice(0, 1) }],
          q,
        );
      }
      case "renew":
        return (
          await store.renew(
            { ...hosts[host], barrier: odd && p && q ? 1 : 0 },
            { load: index, info: p ? data : undefined, watch: [] },
          )
        ).settled;
      case "backUp":
        return void (rollBack = await subject.backUp());
      case "fault":
        for (const root of locations.filter((location) => location?.owner && !location.shared)) {
          remembered.set(root.key, [root, ...locations.filter((one) => one?.shared && one.spot === root.key)]);
        }
        await (odd ? subject.wipe() : rollBack());
        await observe();
        for (let at = 0; at < 3; at++) if (p || q || at !== host) await comeBack(at, true);
        for (const objects of r ? remembered.values() : []) {
          await store.assert(ownerOf(objects[0].owner) ?? hosts[other], [{ objects }], true);
        }
        return;
      case "return":
        return comeBack(host, p);
      default:
        return subject.advance(odd ? retentionMs : leaseMs);
    }
  };

  for (const [index, one] of steps.entries()) {
    const answer = await perform(one, index).catch((caught) => {
      if (caught instanceof StoreRefusal) return caught.reason;
      throw caught;
    });
    const [lookup, members, wakeful, table, renewed] = await Promise.all([
      store.lookup(observer, keys),
      store.members(observer, rooms),
      store.wakeful(observer, 99),
      store.hosts(observer, 0),
      store.renew(observer, { load: 0, watch: [] }),
    ]);
    ({ locations } = lookup);
    for (const location of locations) if (location !== undefined) epochs.add(location.epoch);
    const isSwap = one.kind === "swap" || one.kind === "join";
    const shown = isSwap && Array.isArray(answer) ? answer.map((epoch) => ({ epoch })) : answer;
    const state = { lookup, members, wakeful: wakeful.sort(), count: renewed.wakeful, hosts: table.hosts };
    transcript.push({ kind: one.kind, answer: shown, ...state });
  }

  const ranked = [...epochs].sort((a, b) => a - b);
  return transcript.map((entry) =>
    JSON.stringify(entry, function (field, value) {
      if (this[field] instanceof Uint8Array) return text(this[field]);
      if (field === "remainingMs") return Math.ceil(value / 60_000);
      if (field === "ageMs") return Math.floor(value / leaseMs);
      return (field === "epoch" || field === "generation") && value !== undefined ? ranked.indexOf(value) : value;
    }),
  );
}

test("Redis answers as memory does", async () => {
  await using server = await RedisServer.start();
  let everything = "";
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 120, size: "max" }), async (steps) => {
      await using redis = await redisSubject(server);
      const expected = await play(memorySubject(), steps);
      expect(await play(redis, steps)).toEqual(expected);
      everything += expected.join();
    }),
    { seed: 1, numRuns: 150 },
  );
  const outcomes = [
    "absent",
    "taken",
    "member",
    "set-aside",
    "parked",
    "crashed",
    "backlog",
    "unsettled",
    "stale-era",
    "held",
    "exists",
    "import x",
  ];
  expect(outcomes.filter((outcome) => !everything.includes(`"${outcome}"`))).toEqual([]);
});
