/** A stored record is an array of these. The last two are left off while the snapshot has no patch. */
const fields = [
  "owner",
  "epoch",
  "generation",
  "spot",
  "shared",
  "operation",
  "cause",
  "crashes",
  "strikes",
  "setAsideFor",
  "firstId",
  "firstUntil",
  "hasBacklog",
  "savedAt",
  "timers",
  "wakefulMembers",
  "patches",
  "patchBytes",
] as const;

/** Where each field is in that array, as Lua counts. */
export const place = Object.fromEntries(fields.map((name, index) => [name, index + 1])) as Readonly<
  Record<(typeof fields)[number], number>
>;

/**
 * Object records, read once in a call and written back at its end, and the indexes that follow from them.
 *
 * `members` and `wakeful` are sorted sets of pairs. `wakeful` pairs each
 * wakeful root with its owner, live or not, so that ending a host only has to add its name to `vacated`.
 */
export const recordsLua = String.raw`
local function groupBounds(group) return "[" .. group .. "\255", "(" .. group .. "\255\255" end

local registered = { [""] = false }
local function isRegistered(incarnation)
  if registered[incarnation] == nil then registered[incarnation] = call("HEXISTS", K.hosts, incarnation) == 1 end
  return registered[incarnation]
end

-- An orphan keeps the name of its last owner, and a parked object has none.
local function liveOwner(r) return isRegistered(r.owner) and r.owner or "" end

-- The owner under which a record belongs in the index of wakeful units, or false.
local function wakefulUnder(r)
  local waits = r.timers or r.wakefulMembers > 0 or r.firstUntil or (r.hasBacklog and r.owner == "")
  return waits and not r.shared and not r.removed and r.owner or false
end

-- As one array: given values one by one, cmsgpack makes a string of each.
local function encode(r)
  return cmsgpack.pack({ ${fields.map((name) => `r.${name}`).join(", ")} })
end

local function decode(key, ${fields.join(", ")})
  local r = { key = key, ${fields.map((name) => `${name} = ${name}`).join(", ")}, indexedUnder = false, changed = false }
  r.indexedUnder = wakefulUnder(r)
  return r
end

local records, changedRecords = {}, {}

local function find(key)
  if records[key] == nil then
    local stored = call("HGET", K.objects, key)
    records[key] = stored and decode(key, unpack(cmsgpack.unpack(stored)))
  end
  return records[key]
end

local function change(r)
  if r.changed then return end
  r.changed = true
  changedRecords[#changedRecords + 1] = r
end

local function flushRecords()
  for _, r in ipairs(changedRecords) do
    if r.removed then call("HDEL", K.objects, r.key) else call("HSET", K.objects, r.key, encode(r)) end
    local owner = wakefulUnder(r)
    if owner ~= r.indexedUnder then
      if r.indexedUnder then call("ZREM", K.wakeful, pair(r.indexedUnder, r.key)) end
      if owner then call("ZADD", K.wakeful, "0", pair(owner, r.key)) end
      if owner and not isRegistered(owner) then call("SADD", K.vacated, owner) end
    end
  end
  changedRecords = {}
end

local function membersOf(spot)
  local from, to = groupBounds(spot)
  local members = call("ZRANGE", K.members, from, to, "BYLEX")
  for i, entry in ipairs(members) do members[i] = string.sub(entry, #spot + 2) end
  return members
end

local function countInRoot(r, step)
  local root = r.shared and r.timers and find(r.spot)
  if not root then return end
  root.wakefulMembers = root.wakefulMembers + step
  change(root)
end

local function seat(r, spot, shared)
  countInRoot(r, -1)
  if r.spot ~= "" then call("ZREM", K.members, pair(r.spot, r.key)) end
  r.spot, r.shared = spot, shared and spot ~= ""
  if spot ~= "" then call("ZADD", K.members, "0", pair(spot, r.key)) end
  countInRoot(r, 1)
  change(r)
end

-- A strike counts as a crash, so a record with no crashes has no sentence.
local function forgetSentence(r)
  if r.setAsideFor or r.crashes > 0 then call("HDEL", K.sentences, r.key) end
end

local function give(r, owner, epoch, operation)
  r.owner, r.epoch, r.operation, r.setAsideFor = owner, epoch, operation or false, false
  change(r)
end

-- With the number of a patch, the bytes are that patch's.
local function keepSnapshot(r, bytes, timers, patch)
  if patch then
    addPatch(r, patch, bytes)
  else
    call("HSET", K.snapshots, r.key, bytes)
    dropPatches(r)
  end
  countInRoot(r, -1)
  r.savedAt, r.timers = now, timers
  countInRoot(r, 1)
  change(r)
end

local function dropBacklog(r)
  if not r.hasBacklog then return end
  call("HDEL", K.backlogs, r.key)
  r.hasBacklog = false
  change(r)
end

local function dropFirst(r)
  if not r.firstUntil then return end
  call("HDEL", K.firsts, r.key)
  call("ZREM", K.expiries, r.key)
  r.firstUntil = false
  change(r)
end

-- Removes all of an object but its members.
local function erase(r)
  seat(r, "", false)
  dropBacklog(r)
  dropFirst(r)
  if r.savedAt then call("HDEL", K.snapshots, r.key) end
  dropPatches(r)
  forgetSentence(r)
  change(r)
  call("ZREM", K.index, r.key)
  r.removed, records[r.key] = true, false
end

local function remove(r)
  for _, key in ipairs(membersOf(r.key)) do seat(find(key), "", false) end
  erase(r)
end

-- Replaces any record of that key. The key's members stay.
local function create(key, generation)
  local old = find(key)
  if old then erase(old) end
  local r = decode(key, "", generation, generation, "", false, false, "new", 0, 0, false, "", false, false, false, false, 0)
  r.wakefulMembers = old and old.wakefulMembers or 0
  records[key] = r
  call("ZADD", K.index, "0", key)
  change(r)
  return r
end

local function location(r)
  return r and { r.key, liveOwner(r), r.generation, r.epoch, r.spot, bit(r.shared), r.firstId, r.setAsideFor }
end

-- The stretches of the wakeful index that have no live owner, and their total length.
local function vacatedStretches()
  for _, key in ipairs(expired(K.expiries)) do dropFirst(find(key)) end
  flushRecords()
  local stretches, total = {}, 0
  for _, owner in ipairs(call("SMEMBERS", K.vacated)) do
    local length = call("ZLEXCOUNT", K.wakeful, groupBounds(owner))
    if length == 0 then
      call("SREM", K.vacated, owner)
    else
      stretches[#stretches + 1] = { owner = owner, length = length }
      total = total + length
    end
  end
  return stretches, total
end
`;
