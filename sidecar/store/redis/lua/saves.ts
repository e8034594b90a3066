import { ageSlackMs } from "../../store.ts";
import { formats } from "../keys.ts";
import { saveOutcomes } from "../replies.ts";
import { place } from "./records.ts";

/**
 * `save`, which a fleet calls far more often than anything else. Its first argument is JSON: the size of each group,
 * and then the key, the epoch and the flags of each snapshot, as four arrays. The flags are 1 for wakeful, 2 for stable,
 * and 4 times the number of the patch. The bytes of each snapshot or patch follow. It returns the index and the outcome
 * of each group that it did not save.
 *
 * Most saves are routine: they change nothing in the object's record but the time. This part does those, with one
 * command that reads and two that write, and leaves the other groups in `unsavedGroups`.
 */
export const routineSavesLua = String.raw`
local function saveRoutine(host)
  local sizes, keys, epochs, flags = unpack(cjson.decode(text()))
  local stored, others, isInOthers = getMany(K.objects, keys), {}, {}
  local images, stamps, imageCount, stampCount = {}, {}, 0, 0
  local unpackRecord, packRecord = cmsgpack.unpack, cmsgpack.pack

  -- Queues the group's writes if all of them are routine, and none would overtake an earlier group's.
  local function queue(first, last)
    local imageAt, stampAt = imageCount, stampCount
    for i = first, last do
      local key, timers, stable = keys[i], flags[i] % 2 == 1, flags[i] >= 2
      if flags[i] >= 4 or not stored[i] or isInOthers[key] then return false end
      local r = unpackRecord(stored[i])
      local savedAt = r[${place.savedAt}]
      if r[${place.owner}] ~= host or r[${place.epoch}] ~= epochs[i] or not savedAt or r[${place.timers}] ~= timers
        or r[${place.firstUntil}] or r[${place.hasBacklog}] or r[${place.patches}]
        or (stable and r[${place.crashes}] + r[${place.strikes}] > 0) then return false end
      images[imageAt + 1], images[imageAt + 2], imageAt = key, ARGV[cursor + i], imageAt + 2
      if timers or now - savedAt >= ${ageSlackMs} then
        r[${place.savedAt}] = now
        stamps[stampAt + 1], stamps[stampAt + 2], stampAt = key, packRecord(r), stampAt + 2
      end
    end
    imageCount, stampCount = imageAt, stampAt
    return true
  end

  local last = 0
  for index = 1, #sizes do
    local first = last + 1
    last = last + sizes[index]
    if not (mayGrow and queue(first, last)) then
      local group = { index = index - 1 }
      for i = first, last do
        isInOthers[keys[i]] = true
        group[#group + 1] = { key = keys[i], epoch = epochs[i], bytes = ARGV[cursor + i], timers = flags[i] % 2 == 1,
          stable = flags[i] % 4 >= 2, patch = flags[i] >= 4 and math.floor(flags[i] / 4) }
      end
      others[#others + 1] = group
    end
  end
  setMany(K.snapshots, images, imageCount)
  setMany(K.objects, stamps, stampCount)
  return others
end

local unsavedGroups = name == "save" and saveRoutine(caller.incarnation)
if unsavedGroups and #unsavedGroups == 0 then return finish({}) end
`;

/** The groups of a `save` that are not routine. */
export const savesLua = String.raw`
-- Until the era has settled, a host that the store has forgotten may still return.
local function allHostsReadPatches()
  if not settled() then return false end
  for _, host in ipairs(allHosts()) do
    if (host.format or ${formats.plain}) < ${formats.patched} then return false end
  end
  return true
end

local fleetTakesPatches = nil
local function takesPatch(r, number)
  if fleetTakesPatches == nil then fleetTakesPatches = mayGrow and (meta.patched > 0 or allHostsReadPatches()) end
  return fleetTakesPatches and r.savedAt and (number == r.patches or number == (r.patches or 0) + 1)
end

local function growthOf(group)
  local growth = 0
  for _, object in ipairs(group) do
    growth = growth + #object.bytes - #(call("HGET", K.snapshots, object.key) or "") - (object.record.patchBytes or 0)
  end
  return growth
end

-- Returns nothing if it saved the group.
local function saveGroup(host, group)
  if #heldBy(host, group) < #group then return ${saveOutcomes.indexOf("fenced")} end
  for _, object in ipairs(group) do
    if object.patch and not takesPatch(object.record, object.patch) then return ${saveOutcomes.indexOf("unpatched")} end
  end
  if not mayGrow and growthOf(group) > 0 then return ${saveOutcomes.indexOf("full")} end
  for _, object in ipairs(group) do
    local r = object.record
    keepSnapshot(r, object.bytes, object.timers, object.patch)
    dropFirst(r)
    dropBacklog(r)
    if object.stable then
      forgetSentence(r)
      r.crashes, r.strikes = 0, 0
    end
  end
end

function operations.save(caller)
  local refused = {}
  for _, group in ipairs(unsavedGroups) do
    local outcome = saveGroup(caller.incarnation, group)
    if outcome then refused[#refused + 1] = { group.index, outcome } end
  end
  return refused
end
`;
