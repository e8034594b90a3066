import { createHash } from "node:crypto";
import { channelCommands, formats, scriptCommands } from "../keys.ts";
import { otherServer } from "../server-check.ts";
import { backupsLua } from "./backups.ts";
import { callersLua } from "./callers.ts";
import { fleetLua } from "./fleet.ts";
import { hostsLua } from "./hosts.ts";
import { lettersLua } from "./letters.ts";
import { namespacesLua } from "./namespaces.ts";
import { objectsLua } from "./objects.ts";
import { patchesLua } from "./patches.ts";
import { recordsLua } from "./records.ts";
import { routineSavesLua, savesLua } from "./saves.ts";
import { strikesLua } from "./strikes.ts";

export interface Script {
  readonly source: string;
  readonly sha: string;
}

// Arguments: the fleet's channel, whether the call has to write, the operation's name, the caller if there is one,
// what the operation reads, and the namespace.
const openingLua = String.raw`
local channel, mustWrite, name, format = text(), flag(), text(), loadMeta()
if format ~= "${formats.plain}" and format ~= "${formats.patched}" then
  return redis.error_reply("FORMAT the fleet is stored in format " .. format .. ", and this release reads up to ${formats.patched}")
end

-- Redis does not undo a script that fails halfway, so a missing permission has to show before any call.
if name == "check" then
  for place, commands in ipairs({ ${scriptCommands.map((names) => `{ "${names.join('", "')}" }`).join(", ")} }) do
    for _, command in ipairs(commands) do
      if not redis.acl_check_cmd(command, unpack(KEYS, 1, place - 1)) then
        return redis.error_reply("NOPERM the user may not run " .. command .. " on the fleet's keys")
      end
    end
  end
  for _, command in ipairs({ "${channelCommands.join('", "')}" }) do
    if not redis.acl_check_cmd(command, channel, channel) then
      return redis.error_reply("NOPERM the user may not run " .. command .. " on the channel " .. channel)
    end
  end
  -- Behind a service's proxy a connection outlives a failover, so only an id that the script itself reads can be trusted.
  local info = redis.pcall("INFO", "replication")
  if type(info) ~= "string" or not string.find(info, "master_replid:%x") then
    return redis.error_reply("UNFIT a script cannot read its replication id with INFO, so a failover would go unnoticed: ${otherServer}")
  end
  return {}
end
${namespacesLua}
local hasCaller, caller, refusal = flag(), nil, nil
enterEra(hasCaller, channel)
if hasCaller then caller, refusal = admit(text(), text(), number()) end

local function finish(reply)
  if mustWrite and type(reply) == "table" then metaChanged = true end
  flushMeta()
  return reply
end
if refusal then return finish(refusal) end
`;

const closingLua = String.raw`
if caller then registered[caller.incarnation] = true end
local reply = operations[name](caller)
flushRecords()
return finish(reply)
`;

// Lua makes each function anew in every call. A call with only routine saves returns before most of them.
const parts = [
  fleetLua,
  callersLua,
  openingLua,
  routineSavesLua,
  patchesLua,
  recordsLua,
  lettersLua,
  strikesLua,
  hostsLua,
  objectsLua,
  savesLua,
  backupsLua,
  closingLua,
];

// With a first line like these, Redis refuses a script before it starts if it could not take the script's writes.
function script(firstLine: string, mayGrow: boolean): Script {
  const source = [firstLine, `local mayGrow = ${mayGrow}`, ...parts].join("\n");
  return { source, sha: createHash("sha1").update(source).digest("hex") };
}

/**
 * The same program, loaded with two sets of flags. A server that is out of memory still takes `essential`, so that
 * leases and moves go on. That one creates no object, and takes no save that is larger than what it replaces.
 */
export const scripts = { essential: script("#!lua flags=allow-oom", false), growing: script("#!lua", true) } as const;
