import { crashesAtStrike, setAsideMs, strikesToSetAside } from "../../store.ts";

/** Setting units aside. `sentences` has, for each such unit, until when that lasts and the send that was the cause. */
export const strikesLua = String.raw`
local function sentence(r, send)
  local forMs = math.min(${setAsideMs.first} * 2 ^ math.max(0, r.strikes - ${strikesToSetAside}), ${setAsideMs.longest})
  call("HSET", K.sentences, r.key, cmsgpack.pack(now + forMs, send))
end

local function strike(r, blame)
  local inRow = r.crashes > ${crashesAtStrike + 1} and 1 or r.strikes + 1
  r.strikes, r.crashes = math.max(inRow, blame.isCertain and ${strikesToSetAside} or 0), ${crashesAtStrike}
  change(r)
  if r.strikes < ${strikesToSetAside} then return end
  r.setAsideFor = blame.appVersion
  sentence(r, blame.send)
end

-- The answer to a claim from this app version, for as long as the unit is set aside for it.
local function refusalOf(r, appVersion)
  if r.setAsideFor ~= appVersion then return nil end
  -- Format 1 sets a unit aside with no end, so its time begins now.
  if call("HEXISTS", K.sentences, r.key) == 0 then sentence(r, "") end
  local untilMs, send = cmsgpack.unpack(call("HGET", K.sentences, r.key))
  return untilMs > now and { "set-aside", send, untilMs - now } or nil
end

function operations.release()
  local r = find(text())
  if r and r.setAsideFor then
    pardon(r)
    r.strikes = 0
  end
  return {}
end
`;
