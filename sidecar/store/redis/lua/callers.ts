/** Host records, and the check of a caller against its own. */
export const callersLua = String.raw`
local function decodeHost(incarnation, stored)
  local host = { incarnation = incarnation }
  host.era, host.order, host.barrier, host.beat, host.load, host.infoVersion, host.format, host.report = cmsgpack.unpack(stored)
  return host
end

local function findHost(incarnation)
  local stored = call("HGET", K.hosts, incarnation)
  return stored and decodeHost(incarnation, stored)
end

local function writeHost(host)
  local stored = cmsgpack.pack(host.era, host.order, host.barrier, host.beat, host.load, host.infoVersion, host.format, host.report)
  call("HSET", K.hosts, host.incarnation, stored)
end

-- Returns the caller's record, or nil and the reason for refusing it.
local function admit(incarnation, era, barrier)
  if era ~= meta.era then return nil, "stale-era" end
  local host = findHost(incarnation)
  if not host then return nil, "dead" end
  if barrier < host.barrier then return nil, "superseded" end
  if barrier > host.barrier then
    host.barrier = barrier
    writeHost(host)
  end
  return host
end
`;
