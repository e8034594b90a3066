const KiB = 2 ** 10;
const MiB = 2 ** 20;

/** Every bound on size and number, with what happens past it. */
export const limits = {
  /** UTF-8 bytes of an id. Past it: InvalidArgument. */
  idBytes: 255,
  /** One encoded argument or reply. Past it: PayloadTooLarge. */
  payloadBytes: 8 * MiB,
  /** The encoded state of one unit. Past it: StateTooLarge, and the unit stays where it is. */
  stateBytes: 128 * MiB,
  /** Levels of nesting in a payload or state. Past it: NotSerializable. */
  nestingLevels: 1_000,
  /** Levels of nesting in a client's input, which leaves room for the state that it is put into. Past it: Malformed. */
  inputNestingLevels: 500,
  /** One member's whole view, encoded, and so also one update of it. Past it, the member is told that its view failed. */
  viewBytes: 2 * MiB,
  /** Levels of nesting in a view. Past it, likewise. */
  viewNestingLevels: 60,
  /** Timers on one object. Past it: InvalidArgument. */
  timersPerObject: 1_024,
  /** One unit's mailbox. Past it, a sender that fills a 64th of it has to hold its messages. Past twice it, all have to. */
  mailboxMessages: 4_096,
  mailboxBytes: 32 * MiB,
  /** Messages that one host holds for one object until it accepts them. Past it: Overloaded. */
  heldMessages: 65_536,
  heldBytes: 64 * MiB,
  /** Sends of one object that their receivers have not confirmed. Past it: Overloaded, in the turn. */
  outboxMessages: 65_536,
  outboxBytes: 64 * MiB,
  /** Recent senders whose repeats one object can tell. Past it, the sender that has been quiet longest is forgotten. */
  sendersRemembered: 65_536,
  /** Unsettled calls of one app, to all objects together. Past it: Overloaded. */
  pendingCalls: 1_048_576,
  pendingBytes: 512 * MiB,
  /** Messages that one host has on their way to one object. The rest are held. */
  inFlightMessages: 1_024,
  inFlightBytes: 4 * MiB,
  /** Messages that the sidecar hands to the app ahead of their turn, per unit. */
  creditMessages: 256,
  creditBytes: 1 * MiB,
  /** Moving state travels in chunks, and only so much of it at once, so that calls on the same link can overtake it. */
  chunkBytes: 256 * KiB,
  transferWindowBytes: 2 * MiB,
  /** Stored state that one call fetches from Redis, and one unit more. The rest follows in further calls. */
  claimBytes: 4 * MiB,
  /** From this size on, a checkpoint is stored as a patch on the one before. */
  patchFromBytes: 16 * KiB,
  /** Patches on one stored image. Past it, or when they outgrow the image, it is written whole. */
  patchesPerImage: 4_096,
  /** Stored images that one sidecar keeps, to make patches from. Past it, further objects are written whole. */
  patchMemoryBytes: 256 * MiB,
  /** One notice between a gateway and a host. A larger one is dropped. */
  noticeBytes: 16 * MiB,
  /** A gateway's sockets with no session, beyond its free seats. Past it: the busiest address loses its oldest. */
  spareSockets: 1_024,
  /** What those sockets have sent, together. Past it: the ones that have sent the most are dropped. */
  lobbyBytes: 128 * MiB,
  /** Unacknowledged notices on one link. Later ones are dropped, and their sender repeats them. */
  noticeBacklogBytes: 64 * MiB,
  /** Characters of one push or reply to a client, as JSON with bytes in base64. Past it: PayloadTooLarge. */
  pushCharacters: 1_048_576,
  /** Actors that one login binds. Past it: LoginFailed. */
  actorsPerSession: 16,
  /** Values of one object that `inspect` shows, whatever its `--limit`. The rest is cut, with a note. */
  inspectedValues: 100_000,
  /** Inspections that one app has yet to answer. Past it, `inspect` shows what the store has. */
  inspectionsAtOnce: 64,
  /** Fields of a room's `listing`. Past it: InvalidDefinition. */
  listingFields: 16,
  /** Characters of a string in a listing or a filter. Past it, the room is not listed, and the filter is InvalidArgument. */
  listingCharacters: 256,
  /** Values in one condition of a filter. Past it: InvalidArgument. */
  conditionValues: 32,
  /** Characters of a filter with its order, as JSON. Past it: InvalidArgument. */
  queryCharacters: 4_096,
  /** Rooms in one answer of `listRooms`, and in one list that a client watches. Past it: InvalidArgument. */
  roomsListed: 1_000,
  roomsWatched: 100,
  /** Lists of rooms that one client watches at a time. Past it: Overloaded. */
  listsWatched: 8,
  /** Matches and lists that wait at the index of one type of room. Past it: Overloaded, and a join tries again. */
  roomQuestions: 65_536,
  /** The body of one request to the HTTP API, and a reply as JSON. Past it: PayloadTooLarge. */
  apiBodyBytes: 10 * MiB,
  /** Values in one JSON body, at all levels together. Past it: PayloadTooLarge. */
  apiJsonValues: 524_288,
  /** Calls under way in one gateway's HTTP API, with their bodies and unread replies. Past it: Overloaded. */
  apiCalls: 16_384,
  apiBytes: 128 * MiB,
  /** Connections to one gateway's HTTP API that have not shown a token. Past it: the oldest is dropped. */
  apiStrangers: 1_024,
  /** Enrolments that one operator has under way. Past it: Overloaded, and the sidecar tries again. */
  enrolmentsAtOnce: 256,
  /** Frames for another host go out in batches of about this size. */
  fullMeshBatchBytes: 1 * MiB,
  /** One batch on the mesh. Past it, the connection is closed. */
  meshBatchBytes: 32 * MiB,
  /** One batch between app and sidecar. Past it, the connection is closed. */
  appBatchBytes: 512 * MiB,
} as const;

/** How long the HTTP API keeps a connection that has no request under way. */
export const apiIdleMs = 5_000;

/** The deadline of a call that names none. It outlasts a lease, so that a call rides out a short store outage. */
export const defaultTimeoutMs = 30_000;
