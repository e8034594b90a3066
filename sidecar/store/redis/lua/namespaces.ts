import { asideInfix, keyNames, unknownNamespace } from "../keys.ts";

/**
 * Keeps apart the data of Kubernetes namespaces that have had the same name. The fleet's keys always hold the data of
 * the namespace that `meta` names, and any other's is renamed out of the way. So hosts never disagree on which keys
 * to use, whatever Redis forgets.
 *
 * Every call ends with its namespace's id, which is empty outside Kubernetes. `meta.displaced` lists the ids whose data
 * has been set aside. It tells a host whose namespace is gone from one whose renaming was lost in a failover.
 */
export const namespacesLua = String.raw`
local namespace, isOpening = ARGV[#ARGV], name == "open"
if isOpening or (namespace ~= "" and namespace ~= meta.namespace) then
  local names, stem = { "${keyNames.join('", "')}" }, string.sub(K.meta, 1, -#"meta" - 1)
  local function aside(id) return stem .. "${asideInfix}" .. id .. ":" end
  local function isAside(id) return #call("HKEYS", aside(id) .. "meta") > 0 end
  local function rename(from, to)
    for _, key in ipairs(names) do
      local reply = redis.pcall("RENAME", from .. key, to .. key)
      if reply.err and not string.find(reply.err, "no such key") then error(reply) end
    end
  end

  local displaced = {}
  for id in string.gmatch(call("HGET", K.meta, "displaced") or "", "%S+") do
    if id ~= namespace then
      displaced[#displaced + 1] = id
    elseif not isOpening then
      return redis.error_reply("DISPLACED the fleet's keys now belong to the namespace " .. meta.namespace .. ", so this pod has to be replaced")
    end
  end

  -- Release 0.1.0 named no namespace. Its data is this one's, unless it was last written before this one was made.
  local holder, createdAt = meta.namespace, isOpening and number() or 0
  if not holder and meta.era and meta.lastTime < createdAt and call("PUBLISH", channel, "") == 0 then
    holder = "${unknownNamespace}"
  end

  local leaves = holder and holder ~= namespace
  local returns = isOpening and holder ~= namespace and (leaves or not meta.era) and isAside(namespace)
  if (leaves or returns) and not redis.acl_check_cmd("rename", K.meta, aside(namespace) .. "meta") then
    return redis.error_reply("NOPERM the fleet has data of another namespace of the same name, and the user may not run rename to set it aside: add +rename to its ACL")
  end
  if leaves then
    -- After a failover or a restart, running hosts need a moment to subscribe again.
    local function mayHaveHosts()
      if call("PUBLISH", channel, "") > 0 then return true end
      enterEra(false, channel)
      flushMeta()
      return call("SCARD", K.awaited) > 0 and not settled()
    end
    if isOpening and mayHaveHosts() then
      return redis.error_reply("OCCUPIED hosts of another namespace of the same name, " .. holder .. ", are still connected, and have to stop first")
    end
    if isAside(holder) then
      return redis.error_reply("UNFIT the fleet's data cannot be set aside until the keys " .. aside(holder) .. "* are removed")
    end
    rename(stem, aside(holder))
    displaced[#displaced + 1] = holder
  end
  if returns then rename(aside(namespace), stem) end
  if meta.namespace ~= namespace then
    call("HSET", K.meta, "namespace", namespace, "displaced", table.concat(displaced, " "))
    loadMeta()
  end

  if isOpening then
    local rows = {}
    for _, id in ipairs(displaced) do
      local objects = call("ZLEXCOUNT", aside(id) .. "index", "-", "+")
      if objects > 0 then rows[#rows + 1] = { id, objects } end
    end
    return rows
  end
end
`;
