/**
 * Letters. `letters` holds each under the pair of its writer and its id, and `letterIndex` has those pairs in order.
 * `letterWriters` names the ended hosts that had any.
 */
export const lettersLua = String.raw`
local function letter() return { id = text(), bytes = text() } end

local function keepLetters(writer, letters)
  for _, each in ipairs(letters) do
    call("HSET", K.letters, pair(writer, each.id), each.bytes)
    call("ZADD", K.letterIndex, "0", pair(writer, each.id))
  end
end

local function dropLetter(name)
  call("HDEL", K.letters, name)
  call("ZREM", K.letterIndex, name)
end

local function dropLettersOf(writer)
  local from, to = groupBounds(writer)
  for _, name in ipairs(call("ZRANGE", K.letterIndex, from, to, "BYLEX")) do dropLetter(name) end
end

local function hasLetters(writer) return call("ZLEXCOUNT", K.letterIndex, groupBounds(writer)) > 0 end

local function lettersLeftBy()
  local writers = {}
  for _, writer in ipairs(call("SMEMBERS", K.letterWriters)) do
    if hasLetters(writer) then writers[#writers + 1] = writer else call("SREM", K.letterWriters, writer) end
  end
  return writers
end

function operations.writeLetters()
  local writer = text()
  keepLetters(writer, list(letter))
  for _ = 1, number() do dropLetter(pair(writer, text())) end
  return {}
end

function operations.letters()
  local writer, after, limit = text(), text(), text()
  local _, to = groupBounds(writer)
  local page = call("ZRANGE", K.letterIndex, "(" .. pair(writer, after), to, "BYLEX", "LIMIT", "0", limit)
  for i, name in ipairs(page) do page[i] = { string.sub(name, #writer + 2), call("HGET", K.letters, name) } end
  return page
end
`;
