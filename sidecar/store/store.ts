/**
 * What a store provider implements. Every call is atomic. A call that throws `StoreRefusal` changed nothing. After any
 * other error its outcome is unknown, and the sidecar repeats it, so every call is safe to repeat.
 *
 * A store that is out of room says "full" to a claim that would create an object, to an import, and to a save that
 * would make it grow. It takes every other call.
 */
export interface Store extends LocationStore, SnapshotStore, RelocationStore, BackupStore {
  /** `listener` runs whenever a connection is made again, or the store says that an era has begun, so that a host meets a new era without delay. */
  onReconnect(listener: () => void): () => void;
  close(): Promise<void>;
}

/** The host that makes a call. The store checks it in the order of `RefusalReason`. */
export interface Caller {
  readonly incarnation: string;
  readonly era: string;
  /**
   * Raised after every unknown outcome. The store keeps the highest that it has seen from an incarnation and refuses
   * lower ones, so once a repeat has been answered the first attempt can no longer land. A refusal as "unsettled"
   * counts as an answer.
   */
  readonly barrier: number;
}

export type RefusalReason =
  /** The caller's era is not the store's. It has to register again. */
  | "stale-era"
  /** The caller is not a registered host. */
  | "dead"
  /** A call with a higher barrier came first. */
  | "superseded"
  /** The call waits for an era that has not settled: claim, swap, park, destroy, discard, end by `beat`, or any of `BackupStore`. */
  | "unsettled";

export class StoreRefusal extends Error {
  override readonly name = "StoreRefusal";
  readonly reason: RefusalReason;

  constructor(reason: RefusalReason) {
    super(`the store refused the call: ${reason}`);
    this.reason = reason;
  }
}

/**
 * Hosts with their leases, and each object's owner, generation, epoch and membership.
 *
 * Epochs come from one counter per fleet, and a generation is the epoch at which it began. An object is an orphan when
 * its owner is no longer a registered host.
 *
 * An era lasts as long as the store can vouch for every write it has acknowledged. A new one begins with the first
 * call after a restart, failover or wipe, and its epochs start above all earlier ones. It is unsettled until every
 * awaited host has finished asserting or has ended, but for no longer than one lease period from its beginning. The
 * awaited hosts are those in the store when it began, and those that a returning host names as `known`; naming a host
 * within that period unsettles the era again. The store may have forgotten every host, so if any host that registered
 * earlier is still connected, the era also waits for the first to return. When the period is over, awaited hosts that
 * are in the store stay registered, and are judged by their leases like any other. A store whose writes survive
 * a failover may end a host by `beat` while the era is unsettled.
 */
export interface LocationStore {
  /**
   * Adds a host, or brings one back into a new era. Refuses as "dead" an incarnation that has been ended, and a
   * returning one that the store does not hold once the era is a lease period old. A repeat changes nothing.
   */
  register(registration: Registration): Promise<{ era: string }>;
  /**
   * A returning host says what it owns, over as many calls as it needs. An object's record is replaced when there is
   * none or it has a lower epoch, and replacing it discards a parked backlog and a first message. A unit is lost, and
   * nothing of it written, when any of its records has a higher epoch, or the same with another owner. Recorded members
   * of an asserted SpotWide unit that the assertion omits go back to the Entry Spot. Returns the root keys of lost
   * units.
   */
  assert(caller: Caller, units: readonly AssertedUnit[], last: boolean): Promise<string[]>;
  /** Renews the caller's lease by raising its beat, the number that other hosts watch for signs of life. */
  renew(caller: Caller, renewal: Renewal): Promise<Renewed>;
  /**
   * Every registered host, with `info` only where it changed after version `since`. A `since` of 0 asks for every
   * `info`, as a caller must in a new era.
   */
  hosts(caller: Caller, since: number): Promise<HostTable>;
  /** The latest report of each registered host that has made one, by incarnation. */
  reports(caller: Caller): Promise<Map<string, Uint8Array>>;
  /**
   * Replaces the fleet's verdicts on its releases, if they still have `version`, and returns whether it has. That raises
   * the host table's version.
   */
  writeVerdicts(caller: Caller, version: number, bytes: Uint8Array): Promise<boolean>;
  /**
   * Removes a host for good, which orphans its objects. Returns whether it is gone, now or from before. This call takes
   * no `Caller`, since a host can be ended by its own sidecar or successor in any era.
   */
  end(ending: Ending): Promise<boolean>;
  lookup(caller: Caller, keys: readonly string[]): Promise<Lookup>;
  /**
   * Makes the caller the owner of units that are new, parked, orphaned, or recorded as its own (a host claims only what
   * it does not hold). Each unit gets a new epoch. A repeat of `operation` gives the same answer, backlog included,
   * even if other keys have changed hands meanwhile. Any later operation finds a checkpoint with no backlog. A repeat
   * judges afresh the claims that the first attempt did not win. A member with another live owner is left where it is.
   *
   * The store stops once the snapshots, backlogs and first messages in its answer add up to `limits.claimBytes`. The
   * caller sends the unanswered claims again under the same `operation`, since an attempt whose answer was lost may
   * have won them.
   */
  claim(caller: Caller, operation: string, claims: readonly Claim[]): Promise<Claimed[]>;
  /**
   * Makes the caller the owner of each unit whose objects all still have the given epochs and the owner `from`, whether
   * or not that host is still registered. When `from` is the caller itself, the swap is a fence or a local join.
   * Returns each unit's new epoch, or undefined where the swap lost. A repeat of `operation` wins again, with the same
   * epoch, and seats a joiner again if the caller still owns the Spot.
   */
  swap(caller: Caller, operation: string, from: string, swaps: readonly Swap[]): Promise<(number | undefined)[]>;
  /**
   * Removes every trace of each object that the caller owns at that epoch, its membership too, and skips the others.
   * Members that a Spot still has go back to the Entry Spot. Only a `legacy` stays, for at least `retentionMs`.
   */
  destroy(caller: Caller, objects: readonly Destruction[]): Promise<void>;
  /**
   * Destroys an object that has no live owner, with the same effect as `destroy`. Returns false if the object has a
   * live owner, or is not at that epoch.
   */
  discard(caller: Caller, object: Owned): Promise<boolean>;
  /** Ends the setting aside of a unit, and forgets its strikes. */
  release(caller: Caller, key: string): Promise<void>;
  /** The root keys of the units that are set aside and whose time is not over, in any order. */
  setAside(caller: Caller): Promise<string[]>;
  members(caller: Caller, spots: readonly string[]): Promise<string[][]>;
  /** One page of a type's objects, in the byte order of their keys, after the key `after`. The type "" is all. */
  list(caller: Caller, type: string, after: string, limit: number): Promise<Location[]>;
  /** Up to `limit` root keys, picked at random, of parked or orphaned units that are wakeful. */
  wakeful(caller: Caller, limit: number): Promise<string[]>;
}

/** Checkpoints and parked units. Each write is fenced against the location record in the same step. */
export interface SnapshotStore {
  /** Writes all of each group or none of it, and returns the outcome of each. */
  save(caller: Caller, groups: readonly (readonly Snapshot[])[]): Promise<SaveOutcome[]>;
  /**
   * Saves each unit and gives it up, with a new epoch, if the caller owns all its objects at those epochs. Either way
   * the unit is no longer the caller's afterwards: if the caller owns only some of the objects, those are given up
   * unsaved, as `crashed`.
   */
  park(caller: Caller, units: readonly Parking[]): Promise<void>;
}

/** What outlives a host for a while. An Instance Spot's first message enters with `claim` and leaves with `save`. */
export interface RelocationStore {
  /**
   * What an ended host left for the caller. Undefined if it left no farewells at all, as after a crash, and empty if
   * it left some but none for the caller. Farewells expire after `retentionMs`.
   */
  farewell(caller: Caller, from: string): Promise<Uint8Array | undefined>;
  /**
   * Keeps and drops letters of `writer`, which is the caller or, to drop them, a host that has ended. Letters never
   * expire. A host that returns in a new era has none, since the store may have forgotten that it dropped some.
   */
  writeLetters(caller: Caller, writer: string, kept: readonly Letter[], dropped: readonly string[]): Promise<void>;
  /** One page of a writer's letters, in the byte order of their ids, after the id `after`. */
  letters(caller: Caller, writer: string, after: string, limit: number): Promise<Letter[]>;
}

/**
 * Export, import and purge.
 *
 * A host answers reads from its memory, so fencing its saves is not enough to replace what it runs. An import or purge
 * therefore changes a unit that has a live owner only if `vacated` lists each of its objects at its epoch, which is that
 * owner's word that it has dropped them. The same holds for a unit that gains or loses a member or its Spot.
 */
export interface BackupStore {
  /**
   * The units that hold these keys, each once, with patches applied. A key that does not exist gives none, and nor does
   * one whose first message is still kept. The store stops once it has fetched `limits.claimBytes`, and `answered` says
   * how many of the keys it has dealt with.
   */
  exportUnits(caller: Caller, keys: readonly string[]): Promise<{ units: StoredUnit[]; answered: number }>;
  /**
   * Parks each unit as `crashed`, with a new epoch and no strikes. An object that exists keeps its generation if that is
   * the higher. Its members that shared its queue and are not in the unit go back to the Entry Spot, and its other
   * members stay. No snapshot is wakeful before `rouse`. A repeat of `operation` says "done" and writes nothing.
   */
  importUnits(caller: Caller, operation: string, order: ImportOrder): Promise<Alteration[]>;
  /** Makes the snapshots of these objects wakeful, where they have no live owner. */
  rouse(caller: Caller, keys: readonly string[]): Promise<void>;
  /** Removes each object like `destroy`, and its key's legacy too. One that is gone or of another generation is "done". */
  purge(caller: Caller, objects: readonly Generation[], vacated: readonly Owned[]): Promise<Alteration[]>;
  /** Removes up to `limit` legacies and as many letters, and returns whether none is left. */
  purgeRemains(caller: Caller, limit: number): Promise<boolean>;
}

export interface Generation {
  readonly key: string;
  readonly generation: number;
}

export interface StoredUnit {
  /** The root first, and then the members that share its queue. */
  readonly objects: readonly (Generation & { readonly snapshot?: Uint8Array; readonly wakeful: boolean })[];
  /** The root's Spot, whose queue it does not share. That Spot need not exist yet. */
  readonly spot: string;
  /** Only of a parked unit. */
  readonly backlog?: Uint8Array;
}

export interface ImportOrder {
  readonly units: readonly StoredUnit[];
  /** Without this, a unit of which any object exists is left alone. */
  readonly overwrites: boolean;
  readonly vacated: readonly Owned[];
}

/** Only "done" has changed anything. Where several of the others apply, the store says the first. */
export type Alteration =
  | { readonly kind: "done" | "exists" | "full" }
  /** Lists the units that have yet to be vacated, but for those that an earlier answer of the call has listed. */
  | { readonly kind: "held"; readonly units: readonly HeldUnit[] };

export interface HeldUnit {
  readonly owner: string;
  /** The root first. */
  readonly objects: readonly Owned[];
}

/** Followed by the operation, this is the `firstId` of an object that an import wrote. */
export const importMark = "import ";

/** A send that no object's snapshot holds. Its id is ASCII. */
export interface Letter {
  readonly id: string;
  readonly bytes: Uint8Array;
}

/** How long the store keeps farewells, the names of ended hosts, legacies, and a first message that nobody ran. */
export const retentionMs = 60 * 60 * 1000;

export interface Registration {
  readonly incarnation: string;
  readonly info: Uint8Array;
  /** The lease period, which bounds how long a new era waits. */
  readonly leaseMs: number;
  /** Set by a host that was registered in an earlier era. It is awaited until its last `assert`. */
  readonly returning?: {
    readonly highestEpoch: number;
    /** Hosts that the returning host believes to be alive. */
    readonly known: readonly string[];
    /** Hosts that the returning host knows to have ended. The store ends them again. */
    readonly ended: readonly string[];
  };
}

export interface Owned {
  readonly key: string;
  readonly epoch: number;
}

export interface Destruction extends Owned {
  /** For later generations of the key. It replaces any earlier legacy. */
  readonly legacy?: Uint8Array;
  /** They become the caller's, if the object is destroyed. */
  readonly letters?: readonly Letter[];
}

export interface AssertedUnit {
  /** The root first. The others are members that share its queue. */
  readonly objects: readonly (Owned & { readonly generation: number; readonly spot: string })[];
}

export interface Renewal {
  /** The number of objects that the host holds. */
  readonly load: number;
  /** Replaces the host's info, and raises the host table's version. */
  readonly info?: Uint8Array;
  /** Replaces the host's report, which nobody is told of. */
  readonly report?: Uint8Array;
  readonly watch: readonly string[];
}

export interface Renewed {
  /** Rises whenever a host comes, goes or changes its info. */
  readonly version: number;
  readonly settled: boolean;
  /** For each watched host, a number that changes with every renewal, or undefined if it is not registered. */
  readonly beats: readonly (number | undefined)[];
  /** About how many parked or orphaned units are wakeful: 0 exactly when `wakeful` would return none. */
  readonly wakeful: number;
  /** The hosts that have ended and still have letters, in byte order. */
  readonly lettersLeftBy: readonly string[];
}

export interface HostTable {
  readonly version: number;
  readonly settled: boolean;
  /** In the order of registration. */
  readonly hosts: readonly { readonly incarnation: string; readonly load: number; readonly info?: Uint8Array }[];
  /** The version is 0 until they are first written. Like an `info`, the bytes come only if they changed after `since`. */
  readonly verdicts: { readonly version: number; readonly bytes?: Uint8Array };
}

export interface Ending {
  readonly incarnation: string;
  /**
   * A death mark: the ending takes effect only if the store does not refuse `caller`, and the host's beat is still
   * `beat`.
   */
  readonly unless?: { readonly caller: Caller; readonly beat: number };
  /**
   * The farewells, by the incarnation that each is for. The map is kept, even when empty, only if this call is the one
   * that ends the host.
   */
  readonly farewells?: ReadonlyMap<string, Uint8Array>;
  readonly blame?: Blame;
}

/**
 * Names the root of the unit whose code ended the host. If the host still owns it, that is a strike, and
 * `strikesToSetAside` of them in a row set the unit aside for each app version that it has struck, for `setAsideMs`. A crash that was not
 * the unit's breaks the row.
 */
export interface Blame {
  readonly key: string;
  readonly appVersion: string;
  /** The unit is set aside even if this is its first strike. */
  readonly isCertain?: boolean;
  /** The id of the send whose turn it was. Claims get it while the unit is set aside. */
  readonly send?: string;
}

/** The first time is `first`, and each further strike doubles it. */
export const setAsideMs = { first: 60_000, longest: 3_600_000 };
export const strikesToSetAside = 2;
/** A strike sets a unit's crashes to this, and its next claim adds one. Any more show that a later crash was not its own. */
export const crashesAtStrike = 1;

export interface Location {
  readonly key: string;
  /** Empty while the object is parked or orphaned. */
  readonly owner: string;
  readonly generation: number;
  readonly epoch: number;
  /** The key of the object's Spot. Empty for the Entry Spot, and for Spots. */
  readonly spot: string;
  /** The object shares its Spot's queue, so the Spot is the root of its unit. */
  readonly shared: boolean;
  /** The id of the first message with which this generation was claimed, if any, or the `importMark`. */
  readonly firstId: string;
  /** The app version for which the object is set aside, or undefined. */
  readonly setAsideFor?: string;
}

export interface Lookup {
  /** Until the era has settled, a record may be missing or out of date. */
  readonly settled: boolean;
  readonly locations: readonly (Location | undefined)[];
}

export interface Claim {
  readonly key: string;
  readonly create: boolean;
  readonly appVersion: string;
  /** Kept only if this claim creates the object, and until its first save or park. */
  readonly first?: { readonly id: string; readonly bytes: Uint8Array };
}

export type Claimed =
  | { readonly kind: "absent" }
  /** The claim would have created the object, and the store is out of room. */
  | { readonly kind: "full" }
  /** Another registered host owns the object. */
  | { readonly kind: "taken"; readonly owner: string }
  /** The object has no other live owner, but is part of a unit that has to be claimed by its root. */
  | { readonly kind: "member"; readonly root: string }
  /** The unit is set aside for the caller's app version. A claim from another version clears that, and the strikes. If the unit
   * is then set aside again before a stable save, that holds for both versions, or it would go from one to the other for ever. */
  | { readonly kind: "set-aside"; readonly remainingMs: number; readonly send: string }
  | ClaimedUnit;

export interface ClaimedUnit {
  readonly kind: "claimed";
  /** "crashed" covers an orphan, a record of the caller's own, and a unit that was parked as `crashed`. */
  readonly cause: "new" | "parked" | "crashed";
  readonly epoch: number;
  /** The root first, and then the members that share its queue. */
  readonly objects: readonly ClaimedObject[];
  /** Every member of the root, whether or not it shares the queue. */
  readonly members: readonly string[];
  readonly backlog?: Uint8Array;
  /** The first message, while the store still keeps it. */
  readonly first?: { readonly id: string; readonly bytes: Uint8Array };
  /** How often the root has been claimed as an orphan since its last `stable` save, this time included. */
  readonly crashes: number;
}

/** Spares a store from noting the time of every save. A wakeful snapshot's age is exact, since timers count from it. */
export const ageSlackMs = 1_000;

export interface ClaimedObject {
  readonly key: string;
  readonly generation: number;
  readonly spot: string;
  /** The age of a snapshot that is not wakeful may be up to `ageSlackMs` too high. */
  readonly snapshot?: { readonly bytes: Uint8Array; readonly ageMs: number };
  /** Only without a snapshot: what an earlier generation left. */
  readonly legacy?: Uint8Array;
  /** An import wrote the record, so another copy of the object may have gone on from the same snapshot. */
  readonly imported: boolean;
}

export interface Swap {
  readonly objects: readonly Owned[];
  /**
   * Changes the one object's Spot in the same step. The swap loses unless `spot` is empty or the caller owns that Spot.
   * The store holds each Spot's set of members.
   */
  readonly join?: { readonly spot: string; readonly shared: boolean };
}

export interface Snapshot extends Owned {
  readonly bytes: Uint8Array;
  /**
   * A shorter way to the same bytes. A store may ignore it. One that keeps it in their place gives claims the result of
   * `applyPatches`, and drops an object's patches when it gets a snapshot without one.
   */
  readonly patch?: Patch;
  /**
   * The object has timers. A unit is wakeful, which means that it has work to do with no caller, when any of its
   * objects is, or it has a backlog or a first message.
   */
  readonly wakeful: boolean;
  /** The object has run for long enough that the store forgets its crashes and strikes. */
  readonly stable: boolean;
}

/** Leads from the snapshot that the caller last saved, in this era and since it became the owner, to the next. */
export interface Patch {
  /** Counts from 1 after each snapshot that came without a patch. The number of the store's last patch is a repeat. */
  readonly number: number;
  readonly bytes: Uint8Array;
}

export type SaveOutcome =
  | "saved"
  /** The caller does not own all of the group's objects at those epochs. */
  | "fenced"
  /** The store cannot take one of the group's patches now, so the caller has to send the group without them. */
  | "unpatched"
  /** The store is out of room, and the group's snapshots add up to more bytes than those that they would replace. */
  | "full";

export interface Parking {
  /** The root first. An object without `snapshot` keeps its stored snapshot. */
  readonly objects: readonly (Owned & { readonly snapshot?: Pick<Snapshot, "bytes" | "wakeful"> })[];
  readonly backlog?: Uint8Array;
  /**
   * Gives back a unit that was claimed after a crash and could not be restored: the next claim says "crashed" too, and
   * the claim that failed does not count among its crashes. A first message stays unless the root comes with a
   * snapshot.
   */
  readonly crashed: boolean;
}
