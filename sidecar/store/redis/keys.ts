import { HandoverError } from "../../../common/error.ts";

/** A release refuses a fleet in a format that it could misread. A fleet is `patched` only while it holds a patch. */
export const formats = { plain: 1, patched: 2 } as const;

/** A fleet runs on these keys and no others, so every script can declare them. See docs/redis.md. */
export const keyNames = [
  "meta",
  "hosts",
  "infos",
  "awaited",
  "ended",
  "farewells",
  "objects",
  "index",
  "members",
  "snapshots",
  "patches",
  "backlogs",
  "firsts",
  "expiries",
  "legacies",
  "lapses",
  "wakeful",
  "vacated",
  "sentences",
  "letters",
  "letterIndex",
  "letterWriters",
] as const;

/** The keys of an earlier namespace have this, its id and a colon between the fleet's stem and their names. */
export const asideInfix = "aside:";
/** The id for data from before `meta` named its namespace. */
export const unknownNamespace = "unknown";

/** What the scripts run, by the least number of arguments that each takes. */
export const scriptCommands = [
  ["time"],
  ["del", "hgetall", "hkeys", "scard", "smembers"],
  ["hdel", "hexists", "hget", "hmget", "sadd", "srem", "zrem", "zscore"],
  ["hset", "zadd", "zlexcount", "zrange"],
];

/** What is run on the fleet's channel. */
export const channelCommands = ["publish", "subscribe", "unsubscribe"];

const otherCommands = [
  "evalsha",
  "script|load",
  "info",
  "select",
  "cluster|keyslot",
  "cluster|slots",
  "wait",
  "rename",
];

/** What all of a fleet's keys start with. The braces make the fleet's name their hash tag. */
export function keyStem(fleet: string, keyPrefix: string = "handover:"): string {
  if (fleet === "") throw new HandoverError("InvalidArgument", "the fleet's name must not be empty");
  return `${escape(keyPrefix, "key prefix")}{${escape(fleet, "fleet's name")}}:`;
}

/** The `ACL SETUSER` rules that let a user run one fleet and reach no other keys. */
export function fleetAclRules(fleet: string, keyPrefix?: string): string[] {
  const commands = [...otherCommands, ...channelCommands, ...scriptCommands.flat()].map((command) => `+${command}`);
  const stem = keyStem(fleet, keyPrefix);
  return ["resetkeys", "resetchannels", "-@all", `~${stem}*`, `&${stem}*`, ...commands];
}

/** Leaves nothing that means something in a hash tag or an ACL pattern. */
function escape(text: string, what: string): string {
  if (!text.isWellFormed()) throw new HandoverError("InvalidArgument", `the ${what} is not well-formed Unicode`);
  return text.replace(/[^\w.:/-]+/g, (run) => Buffer.from(run).toString("hex").toUpperCase().replace(/../g, "%$&"));
}
