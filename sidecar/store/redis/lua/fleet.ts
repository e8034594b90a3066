import { anyReturningHost, epochJump, eraGraceMs } from "../../eras.ts";
import { formats, keyNames } from "../keys.ts";

/**
 * Arguments, the fleet's clock and counters, and eras.
 *
 * Lua's numbers are doubles, so an epoch is exact in one. `tostring` and `..` round to 14 digits, though: a number
 * becomes text only through `decimal` or cmsgpack.
 */
export const fleetLua = String.raw`
local call = redis.call
local K = { ${keyNames.map((name, index) => `${name} = KEYS[${index + 1}]`).join(", ")} }
local operations = {}

local cursor = 0
local function text()
  cursor = cursor + 1
  return ARGV[cursor]
end
local function number() return tonumber(text()) end
local function flag() return text() == "1" end
local function optional(read) return flag() and read() or nil end
local function list(read)
  local items = {}
  for i = 1, number() do items[i] = read() end
  return items
end

-- Joins two names by a byte that UTF-8 never holds.
local function pair(group, item) return group .. "\255" .. item end

-- Lua unpacks at most 8,000 values at once.
local valuesAtOnce = 4000

local function getMany(hash, fields)
  local values = {}
  for from = 1, #fields, valuesAtOnce do
    local part = call("HMGET", hash, unpack(fields, from, math.min(from + valuesAtOnce - 1, #fields)))
    if #part == #fields then return part end
    for i = 1, #part do values[from + i - 1] = part[i] end
  end
  return values
end

-- The first count entries are fields and their values, in turn.
local function setMany(hash, entries, count)
  for from = 1, count, valuesAtOnce do
    call("HSET", hash, unpack(entries, from, math.min(from + valuesAtOnce - 1, count)))
  end
end

-- A reply has no booleans, and false is its null.
local function bit(value) return value and 1 or 0 end
local function decimal(value) return string.format("%.0f", value) end

local numbersOfMeta = { "epoch", "version", "beganAt", "uptimeAtBeginning", "leaseMs", "lastTime", "clockOffset", "patched" }
local meta, metaChanged, now = {}, false, nil

-- Returns the stored format.
local function loadMeta()
  local stored = call("HMGET", K.meta, "format", "era", "history", "namespace", unpack(numbersOfMeta))
  meta.era, meta.history, meta.namespace = stored[2], stored[3], stored[4]
  for i, name in ipairs(numbersOfMeta) do meta[name] = tonumber(stored[i + 4]) or 0 end
  return stored[1] or "${formats.plain}"
end

local function flushMeta()
  if not metaChanged then return end
  meta.lastTime = now
  local format = meta.patched > 0 and "${formats.patched}" or "${formats.plain}"
  local fields = { "format", format, "era", meta.era, "history", meta.history }
  for _, name in ipairs(numbersOfMeta) do
    fields[#fields + 1] = name
    fields[#fields + 1] = decimal(meta[name])
  end
  call("HSET", K.meta, unpack(fields))
end

local function raise(counter, atLeast)
  meta[counter] = math.max(meta[counter] + 1, atLeast or 0)
  metaChanged = true
  return meta[counter]
end

-- The fleet's clock is the server's, plus whatever keeps it from running backwards. Returns microseconds.
local function readClock()
  local time = call("TIME")
  now = time[1] * 1000 + math.floor(time[2] / 1000) + meta.clockOffset
  if now < meta.lastTime then
    meta.clockOffset, now, metaChanged = meta.clockOffset + meta.lastTime - now, meta.lastTime, true
  end
  return now * 1000 + time[2] % 1000
end

-- The replication id changes on every restart and promotion. It is read on each call, since a primary can be demoted,
-- take on stale data and be promoted again without closing a connection.
local function enterEra(callerKnowsAnEra, channel)
  local micros = readClock()
  local history = string.match(call("INFO", "replication"), "master_replid:(%x+)")
  if history == meta.history then return end
  local follows = meta.era or callerKnowsAnEra
  meta.uptimeAtBeginning = follows and 0 or string.match(call("INFO", "server"), "uptime_in_seconds:(%d+)") * 1000
  meta.history, meta.era, meta.beganAt = history, string.sub(history, 1, 12) .. "-" .. decimal(micros), now
  raise("epoch", math.max(micros, meta.epoch + ${epochJump}))
  raise("version", micros)
  call("DEL", K.awaited)
  for _, incarnation in ipairs(call("HKEYS", K.hosts)) do call("SADD", K.awaited, incarnation) end
  -- A wipe leaves subscriptions alone, so they tell a fleet that has lost its keys from one that is new.
  if call("PUBLISH", channel, meta.era) > 0 then call("SADD", K.awaited, "${anyReturningHost}") end
end

local function settled()
  local age = now - meta.beganAt
  if age >= meta.leaseMs then return true end
  if age < ${eraGraceMs} and meta.uptimeAtBeginning < meta.leaseMs then return false end
  return call("SCARD", K.awaited) == 0
end

-- A few on each renewal, so that no call is long.
local function expired(key)
  return call("ZRANGE", key, "-inf", decimal(now), "BYSCORE", "LIMIT", 0, 500)
end
`;
