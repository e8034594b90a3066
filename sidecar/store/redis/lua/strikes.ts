import { crashesAtStrike, setAsideMs, strikesToSetAside } from "../../store.ts";

/** Setting units aside. `sentences` has, for each unit with a strike, until when that lasts, the send that was the cause,
 * and the app versions that it has ended hosts of. It outlives the setting aside, until a stable save. */
export const strikesLua = String.raw`
local function sentence(r, send, appVersion)
  local forMs = math.min(${setAsideMs.first} * 2 ^ math.max(0, r.strikes - ${strikesToSetAside}), ${setAsideMs.longest})
  local earlier = call("HGET", K.sentences, r.key)
  local versions = earlier and select(3, cmsgpack.unpack(earlier)) or {}
  versions[appVersion] = true
  call("HSET", K.sentences, r.key, cmsgpack.pack(r.setAsideFor and now + forMs or 0, send, versions))
end

local function strike(r, blame)
  local inRow = r.crashes > ${crashesAtStrike + 1} and 1 or r.strikes + 1
  r.strikes, r.crashes = math.max(inRow, blame.isCertain and ${strikesToSetAside} or 0), ${crashesAtStrike}
  change(r)
  if r.strikes >= ${strikesToSetAside} then r.setAsideFor = blame.appVersion end
  sentence(r, blame.send, blame.appVersion)
end

-- The answer to a claim from this app version, for as long as the unit is set aside for it.
local function refusalOf(r, appVersion)
  if not r.setAsideFor then return nil end
  -- Format 1 sets a unit aside with no end, so its time begins now.
  if call("HEXISTS", K.sentences, r.key) == 0 then sentence(r, "", r.setAsideFor) end
  local untilMs, send, versions = cmsgpack.unpack(call("HGET", K.sentences, r.key))
  return versions[appVersion] and untilMs > now and { "set-aside", send, untilMs - now } or nil
end

function operations.setAside()
  local stored, keys = call("HGETALL", K.sentences), {}
  for i = 1, #stored, 2 do
    local r = cmsgpack.unpack(stored[i + 1]) > now and find(stored[i])
    if r and r.setAsideFor then keys[#keys + 1] = r.key end
  end
  return keys
end

function operations.release()
  local r = find(text())
  if r and r.setAsideFor then
    forgetSentence(r)
    r.setAsideFor, r.strikes = false, 0
    change(r)
  end
  return {}
end
`;
