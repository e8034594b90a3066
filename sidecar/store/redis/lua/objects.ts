import { limits } from "../../../../common/limits.ts";
import { retentionMs } from "../../store.ts";

/** The operations on objects. Each returns its reply as a table, or the reason for a refusal as a string. */
export const objectsLua = String.raw`
local function owned() return { key = text(), epoch = number() } end

-- Those of the objects that the owner has at their epochs, each with its record.
local function heldBy(owner, objects)
  local held = {}
  for _, object in ipairs(objects) do
    local r = find(object.key)
    if r and r.owner == owner and r.epoch == object.epoch then object.record, held[#held + 1] = r, object end
  end
  return held
end

local function assertUnit(host, objects)
  for _, object in ipairs(objects) do
    local r = find(object.key)
    if r and (r.epoch > object.epoch or (r.epoch == object.epoch and r.owner ~= host)) then return false end
  end
  local root, named = objects[1].key, {}
  for _, object in ipairs(objects) do
    named[object.key] = true
    local r = find(object.key)
    if not r or r.epoch < object.epoch then
      if not r or r.generation ~= object.generation then r = create(object.key, object.generation) end
      give(r, host, object.epoch)
      dropBacklog(r)
      dropFirst(r)
      seat(r, object.key == root and object.spot or root, object.key ~= root)
      if object.epoch > meta.epoch then raise("epoch", object.epoch) end
    end
  end
  for _, key in ipairs(membersOf(root)) do
    if not named[key] and find(key).shared then seat(find(key), "", false) end
  end
  return true
end

function operations.assert(caller)
  local function asserted() return { key = text(), epoch = number(), generation = number(), spot = text() } end
  local lost = {}
  for _ = 1, number() do
    local objects = list(asserted)
    if #objects > 0 and not assertUnit(caller.incarnation, objects) then lost[#lost + 1] = objects[1].key end
  end
  if flag() then call("SREM", K.awaited, caller.incarnation) end
  return lost
end

function operations.lookup()
  return { bit(settled()), list(function() return location(find(text())) end) }
end

local fetchedBytes = 0
local function fetch(hash, key)
  local bytes = call("HGET", hash, key)
  if bytes then fetchedBytes = fetchedBytes + #bytes end
  return bytes
end

local function claimUnit(host, operation)
  local key, mayCreate, appVersion = text(), flag(), text()
  local first = flag() and { id = text(), bytes = text() }
  local root = find(key)
  if not root then
    if not mayCreate then return { "absent" } end
    if not mayGrow then return { "full" } end
    root = create(key, meta.epoch + 1)
    if first then
      root.firstId, root.firstUntil = first.id, now + ${retentionMs}
      call("HSET", K.firsts, key, first.bytes)
      call("ZADD", K.expiries, decimal(root.firstUntil), key)
    end
  end
  local owner = liveOwner(root)
  if owner ~= "" and owner ~= host then return { "taken", owner } end
  if root.shared then return { "member", root.spot } end
  local refusal = refusalOf(root, appVersion)
  if refusal then return refusal end

  local members, unit = membersOf(key), { root }
  for _, memberKey in ipairs(members) do
    local member = find(memberKey)
    if member.shared and (member.owner == host or liveOwner(member) == "") then unit[#unit + 1] = member end
  end
  if owner ~= host or root.operation ~= operation then
    if root.setAsideFor and root.setAsideFor ~= appVersion then root.strikes = 0 end
    if root.owner ~= "" then
      root.cause = "crashed"
      dropBacklog(root)
      if owner == "" then root.crashes = root.crashes + 1 end
    end
    local epoch = raise("epoch")
    for _, r in ipairs(unit) do give(r, host, epoch, operation) end
  end
  for i, r in ipairs(unit) do
    local snapshot = r.savedAt and fetch(K.snapshots, r.key)
    local patches = r.patches and getMany(K.patches, patchFields(r)) or {}
    fetchedBytes = fetchedBytes + (r.patchBytes or 0)
    local legacy = not snapshot and fetch(K.legacies, r.key)
    unit[i] = { r.key, r.generation, r.spot, snapshot, snapshot and math.max(0, now - r.savedAt), patches, legacy, r.firstId }
  end
  local backlog = root.hasBacklog and fetch(K.backlogs, key)
  local keptFirst = root.firstUntil and root.firstUntil > now and { root.firstId, fetch(K.firsts, key) }
  return { "claimed", root.cause, root.epoch, unit, members, backlog, keptFirst, root.crashes }
end

function operations.claim(caller)
  if not settled() then return "unsettled" end
  local operation, answers = "c" .. text(), {}
  for i = 1, number() do
    answers[i] = claimUnit(caller.incarnation, operation)
    if fetchedBytes >= ${limits.claimBytes} then break end
  end
  return answers
end

local function swapUnit(host, operation, from)
  local objects = list(owned)
  local join = flag() and { spot = text(), shared = flag() }
  local root = objects[1] and find(objects[1].key)
  if not root then return false end
  local repeated = root.owner == host and root.operation == operation
  local mayJoin = not join or join.spot == "" or (find(join.spot) and find(join.spot).owner == host)
  if not repeated and (from == "" or #heldBy(from, objects) < #objects or not mayJoin) then return false end
  -- On a repeat too, since an assertion in between may have sent the joiner back to the Entry Spot.
  if join and mayJoin then seat(root, join.spot, join.shared) end
  if repeated then return root.epoch end
  local epoch = raise("epoch")
  for _, object in ipairs(objects) do
    give(object.record, host, epoch, operation)
    dropBacklog(object.record)
  end
  return epoch
end

function operations.swap(caller)
  if not settled() then return "unsettled" end
  local operation, from = "s" .. text(), text()
  return list(function() return swapUnit(caller.incarnation, operation, from) end)
end

function operations.destroy(caller)
  if not settled() then return "unsettled" end
  for _, key in ipairs(expired(K.lapses)) do
    call("HDEL", K.legacies, key)
    call("ZREM", K.lapses, key)
  end
  for _ = 1, number() do
    local object = heldBy(caller.incarnation, { owned() })[1]
    local legacy, letters = optional(text), list(letter)
    if object then
      remove(object.record)
      keepLetters(caller.incarnation, letters)
    end
    if object and legacy then
      call("HSET", K.legacies, object.key, legacy)
      call("ZADD", K.lapses, decimal(now + ${retentionMs}), object.key)
    end
  end
  return {}
end

function operations.discard()
  if not settled() then return "unsettled" end
  local r, epoch = find(text()), number()
  if not r or r.epoch ~= epoch or liveOwner(r) ~= "" then return { 0 } end
  remove(r)
  return { 1 }
end

function operations.members()
  return list(function() return membersOf(text()) end)
end

function operations.list()
  local from, to, limit = text(), text(), text()
  local page = call("ZRANGE", K.index, from, to, "BYLEX", "LIMIT", "0", limit)
  for i, key in ipairs(page) do page[i] = location(find(key)) end
  return page
end

function operations.wakeful()
  local limit = number()
  math.randomseed(number())
  local stretches, total = vacatedStretches()
  -- The first steps of a shuffle of 0 to total - 1, which stores only the places that it has disturbed.
  local moved, roots = {}, {}
  for i = 0, math.min(limit, total) - 1 do
    local j = math.random(i, total - 1)
    local place, at = moved[j] or j, 1
    moved[j] = moved[i] or i
    while place >= stretches[at].length do place, at = place - stretches[at].length, at + 1 end
    local stretch = stretches[at]
    stretch.rank = stretch.rank or call("ZLEXCOUNT", K.wakeful, "-", "(" .. pair(stretch.owner, ""))
    local rank = decimal(stretch.rank + place)
    roots[i + 1] = string.sub(call("ZRANGE", K.wakeful, rank, rank)[1], #stretch.owner + 2)
  end
  return roots
end

local function parkUnit(host)
  local objects = list(function()
    return { key = text(), epoch = number(), snapshot = flag() and { bytes = text(), timers = flag() } }
  end)
  local backlog, crashed = optional(text), flag()
  local held = heldBy(host, objects)
  if #held == 0 then return end
  -- Part of a unit is not worth saving, but the caller is letting go of it: it comes back as after a crash.
  local whole, epoch = #held == #objects, raise("epoch")
  for _, object in ipairs(held) do
    local r, snapshot = object.record, object.snapshot
    give(r, "", epoch)
    r.cause = whole and not crashed and "parked" or "crashed"
    dropBacklog(r)
    if whole and snapshot then keepSnapshot(r, snapshot.bytes, snapshot.timers) end
    if whole and (snapshot or not crashed) then dropFirst(r) end
  end
  if whole and backlog then
    call("HSET", K.backlogs, held[1].key, backlog)
    held[1].record.hasBacklog = true
  end
end

function operations.park(caller)
  if not settled() then return "unsettled" end
  for _ = 1, number() do parkUnit(caller.incarnation) end
  return {}
end
`;
