import { limits } from "../../../../common/limits.ts";
import { importMark } from "../../store.ts";

/** Export, import and purge. The functions are made only in a call that needs them. */
export const backupsLua = String.raw`
if not operations[name] then
  if not settled() then return finish("unsettled") end

  local function rootOf(key)
    local r = key ~= "" and find(key)
    return r and r.shared and find(r.spot) or r
  end

  local function unitOf(root)
    local unit = { root }
    for _, key in ipairs(membersOf(root.key)) do
      if find(key).shared then unit[#unit + 1] = find(key) end
    end
    return unit
  end

  local function exportUnit(root)
    local unit = unitOf(root)
    for i, r in ipairs(unit) do
      local patches = r.patches and getMany(K.patches, patchFields(r)) or {}
      fetchedBytes = fetchedBytes + (r.patchBytes or 0)
      unit[i] = { r.key, r.generation, bit(r.timers), r.savedAt and fetch(K.snapshots, r.key), patches }
    end
    return { unit, root.spot, root.hasBacklog and root.owner == "" and fetch(K.backlogs, root.key) }
  end

  function operations.exportUnits()
    local units, seen, answered = {}, {}, 0
    for _ = 1, number() do
      if fetchedBytes >= ${limits.claimBytes} then break end
      answered = answered + 1
      local root = rootOf(text())
      if root and not seen[root] and not (root.firstUntil and root.firstUntil > now) then
        seen[root], units[#units + 1] = true, exportUnit(root)
      end
    end
    return { answered, units }
  end

  local vacated = {}
  local function readVacated()
    for _, object in ipairs(list(owned)) do vacated[object.key] = object.epoch end
  end

  -- Adds the parts of a unit that their live owners have not vacated, and returns whether there are none.
  local function addHolders(holders, root)
    local parts, byOwner, before = {}, {}, #holders
    for _, r in ipairs(unitOf(root)) do
      local owner = liveOwner(r)
      if not byOwner[owner] then
        byOwner[owner] = { owner = owner, objects = {} }
        parts[#parts + 1] = byOwner[owner]
      end
      local part = byOwner[owner]
      part.objects[#part.objects + 1] = { r.key, r.epoch }
      part.isHeld = part.isHeld or (owner ~= "" and vacated[r.key] ~= r.epoch)
    end
    for _, part in ipairs(parts) do
      if part.isHeld then holders[#holders + 1] = { part.owner, part.objects } end
    end
    return #holders == before
  end

  -- By root, so that a large room is looked at once however many of its members the call names.
  local isClear = {}

  -- False if no live owner may still run a unit of these keys.
  local function obstacle(keys)
    local holders, isHeld = {}, false
    for _, key in ipairs(keys) do
      local root = rootOf(key)
      if root and isClear[root] == nil then isClear[root] = addHolders(holders, root) end
      if root and not isClear[root] then isHeld = true end
    end
    return isHeld and { "held", holders }
  end

  local function write(objects, spot, backlog, mark)
    local highest = 0
    for _, object in ipairs(objects) do highest = math.max(highest, object.generation) end
    local epoch = raise("epoch", highest)
    for i, object in ipairs(objects) do
      local old = find(object.key)
      for _, key in ipairs(old and membersOf(old.key) or {}) do
        if find(key).shared then seat(find(key), "", false) end
      end
      local r = create(object.key, math.max(object.generation, old and old.generation or 0))
      give(r, "", epoch)
      r.cause, r.firstId = "crashed", mark
      if object.snapshot then keepSnapshot(r, object.snapshot, false) end
      seat(r, i == 1 and spot or objects[1].key, i > 1)
      if i == 1 and backlog then
        call("HSET", K.backlogs, r.key, backlog)
        r.hasBacklog = true
      end
    end
    return { "done" }
  end

  local function importUnit(mark, overwrites)
    local objects = list(function() return { key = text(), generation = number(), snapshot = optional(text) } end)
    local spot, backlog = text(), optional(text)
    local touched, exists = {}, false
    for i, object in ipairs(objects) do
      local old = find(object.key)
      if old and old.firstId == mark then return { "done" } end
      exists = exists or old
      local from, to = old and old.spot or "", i == 1 and spot or ""
      for _, key in ipairs(from == to and { object.key } or { object.key, from, to }) do touched[#touched + 1] = key end
    end
    if exists and not overwrites then return { "exists" } end
    if not mayGrow then return { "full" } end
    return obstacle(touched) or write(objects, spot, backlog, mark)
  end

  function operations.importUnits()
    local mark, overwrites = "${importMark}" .. text(), flag()
    readVacated()
    return list(function() return importUnit(mark, overwrites) end)
  end

  function operations.rouse()
    for _ = 1, number() do
      local r = find(text())
      if r and r.savedAt and not r.timers and liveOwner(r) == "" then
        r.timers = true
        countInRoot(r, 1)
        change(r)
      end
    end
    return {}
  end

  local function dropLegacy(key)
    call("HDEL", K.legacies, key)
    call("ZREM", K.lapses, key)
  end

  local function purgeObject()
    local r, generation = find(text()), number()
    if not r or r.generation ~= generation then return { "done" } end
    local touched = { r.key, r.spot }
    for _, key in ipairs(membersOf(r.key)) do touched[#touched + 1] = key end
    local held = obstacle(touched)
    if held then return held end
    remove(r)
    dropLegacy(r.key)
    return { "done" }
  end

  function operations.purge()
    readVacated()
    return list(purgeObject)
  end

  function operations.purgeRemains()
    local limit = number()
    local function drop(index, dropOne)
      local names = call("ZRANGE", index, "0", decimal(limit))
      for i = 1, math.min(#names, limit) do dropOne(names[i]) end
      return #names <= limit
    end
    local noLegacies, noLetters = drop(K.lapses, dropLegacy), drop(K.letterIndex, dropLetter)
    return { bit(noLegacies and noLetters) }
  end
end
`;
