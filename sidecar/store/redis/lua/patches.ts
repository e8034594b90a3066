/**
 * The patches on snapshots. A record counts its patches, and `meta` counts the records that have any.
 *
 * A release that reads only the plain format would restore a snapshot without its patches. So the fleet is in the
 * patched format, which such a release refuses, for exactly as long as any record has a patch, and it enters that format
 * only when no such host is registered.
 */
export const patchesLua = String.raw`
local function patchFields(r)
  local fields = {}
  for number = 1, r.patches do fields[number] = pair(r.key, number) end
  return fields
end

local function dropPatches(r)
  if not r.patches then return end
  local fields = patchFields(r)
  for from = 1, #fields, valuesAtOnce do
    call("HDEL", K.patches, unpack(fields, from, math.min(from + valuesAtOnce - 1, #fields)))
  end
  r.patches, r.patchBytes = nil, nil
  meta.patched, metaChanged = meta.patched - 1, true
end

local function addPatch(r, number, bytes)
  if number == r.patches then return end
  if not r.patches then meta.patched, metaChanged = meta.patched + 1, true end
  call("HSET", K.patches, pair(r.key, number), bytes)
  r.patches, r.patchBytes = number, (r.patchBytes or 0) + #bytes
end
`;
