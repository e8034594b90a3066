import { anyReturningHost, epochJump } from "../../eras.ts";
import { retentionMs } from "../../store.ts";
import { formats } from "../keys.ts";

/** The operations on hosts. Each returns its reply as a table, or the reason for a refusal as a string. */
export const hostsLua = String.raw`
local function setInfo(host, info)
  call("HSET", K.infos, host.incarnation, info)
  host.infoVersion = raise("version")
end

local function hasEnded(incarnation)
  return (tonumber(call("ZSCORE", K.ended, incarnation)) or 0) > now
end

local function endHost(incarnation, farewells)
  if hasEnded(incarnation) then return end
  if call("HDEL", K.hosts, incarnation) == 1 then
    raise("version")
    call("HDEL", K.infos, incarnation)
    call("SADD", K.vacated, incarnation)
  end
  registered[incarnation] = false
  if hasLetters(incarnation) then call("SADD", K.letterWriters, incarnation) end
  call("SREM", K.awaited, incarnation)
  call("ZADD", K.ended, decimal(now + ${retentionMs}), incarnation)
  if farewells then
    call("HSET", K.farewells, incarnation, cmsgpack.pack(farewells))
  else
    call("HDEL", K.farewells, incarnation)
  end
end

function operations.register()
  local incarnation, info, leaseMs = text(), text(), number()
  local returning = flag() and { highestEpoch = number(), known = list(text), ended = list(text) }
  local host = findHost(incarnation)
  if host and host.era == meta.era then return { meta.era } end
  if hasEnded(incarnation) or (returning and not host and now - meta.beganAt >= leaseMs) then return "dead" end

  host = host or { incarnation = incarnation, order = meta.version, barrier = 0, load = 0 }
  host.format = ${formats.patched} -- The highest that the host reads.
  setInfo(host, info)
  -- Beats start from the clock, so that none repeats one that a rollback lost.
  host.era, host.beat, meta.leaseMs = meta.era, now * 1000, leaseMs
  writeHost(host)
  call("SREM", K.vacated, incarnation)
  call(returning and "SADD" or "SREM", K.awaited, incarnation)
  if not returning then return { meta.era } end

  dropLettersOf(incarnation)
  meta.uptimeAtBeginning = 0
  call("SREM", K.awaited, "${anyReturningHost}")
  raise("epoch", returning.highestEpoch + ${epochJump})
  for _, other in ipairs(returning.ended) do
    if other ~= incarnation then endHost(other) end
  end
  for _, other in ipairs(returning.known) do
    local known = findHost(other)
    if not (known and known.era == meta.era) and not hasEnded(other) then call("SADD", K.awaited, other) end
  end
  return { meta.era }
end

function operations.renew(caller)
  caller.load, caller.beat = number(), caller.beat + 1
  local info = optional(text)
  if info then setInfo(caller, info) end
  caller.report = optional(text) or caller.report
  writeHost(caller)
  metaChanged = true -- Records the time.
  local beats = list(function()
    local host = findHost(text())
    return host and host.beat
  end)
  for _, incarnation in ipairs(expired(K.ended)) do
    call("ZREM", K.ended, incarnation)
    call("HDEL", K.farewells, incarnation)
  end
  local _, wakeful = vacatedStretches()
  return { meta.version, bit(settled()), beats, wakeful, lettersLeftBy() }
end

local function allHosts()
  local stored, hosts = call("HGETALL", K.hosts), {}
  for i = 1, #stored, 2 do hosts[#hosts + 1] = decodeHost(stored[i], stored[i + 1]) end
  return hosts
end

local function verdictsVersion() return tonumber(call("HGET", K.meta, "verdictsVersion")) or 0 end

function operations.hosts()
  local since, hosts = number(), allHosts()
  table.sort(hosts, function(a, b) return a.order < b.order end)
  for i, host in ipairs(hosts) do
    hosts[i] = { host.incarnation, host.load, host.infoVersion > since and call("HGET", K.infos, host.incarnation) }
  end
  local version = verdictsVersion()
  return { meta.version, bit(settled()), hosts, version, version > since and call("HGET", K.meta, "verdicts") }
end

function operations.reports()
  local reports = {}
  for _, host in ipairs(allHosts()) do
    if host.report then reports[#reports + 1] = { host.incarnation, host.report } end
  end
  return reports
end

function operations.writeVerdicts()
  if number() ~= verdictsVersion() then return { 0 } end
  call("HSET", K.meta, "verdicts", text(), "verdictsVersion", decimal(raise("version")))
  return { 1 }
end

operations["end"] = function()
  local incarnation, beat = text(), optional(number)
  local farewells = optional(function() return list(function() return { text(), text() } end) end)
  local blame = flag() and { key = text(), appVersion = text(), isCertain = flag(), send = text() }
  -- A fleet that waits for replicas has lost nothing that a silent host could bring back, so its era need not wait.
  if beat and not mustWrite and not settled() then return "unsettled" end
  local host = findHost(incarnation)
  if host and beat and host.beat ~= beat then return { 0 } end
  local blamed = host and blame and find(blame.key)
  if blamed and blamed.owner == incarnation then strike(blamed, blame) end
  endHost(incarnation, farewells)
  return { 1 }
end

function operations.farewell(caller)
  local from = text()
  local stored = hasEnded(from) and call("HGET", K.farewells, from)
  if not stored then return { false } end
  for _, farewell in ipairs(cmsgpack.unpack(stored)) do
    if farewell[1] == caller.incarnation then return { farewell[2] } end
  end
  return { "" }
end
`;
