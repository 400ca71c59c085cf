-- What a hosted or Redis-compatible server lacks of what jobq uses, for jobq doctor. Nothing is written.
local hash_tags = require("jobq.storage.hash_tags")

local abilities = {}

---@alias jobq.Finding {status: "ok"|"warn"|"fail"|"unknown", message: string, advice?: string}

---@param ask jobq.Ask
---@return boolean lacks a refusal by the ACL is another check's matter
local function lacks(ask, ...)
  local _, problem = ask(...)
  return problem ~= nil and problem.kind == "error" and not problem.message:find("replica instances", 1, true)
end

--- Returns a finding for each optional command that one server lacks. It is a problem only if the client needs it.
---@param ask jobq.Ask
---@param config jobq.Config
---@return jobq.Finding[]
function abilities.commands(ask, config)
  local found = {}
  if lacks(ask, "WAIT", 0, 1) then
    local advice = config.replicas > 0 and "Every enqueue will be unconfirmed. Leave out --replicas." or nil
    local message = "there is no WAIT, which --replicas needs"
    found[1] = { status = advice and "fail" or "ok", message = message, advice = advice }
  end
  if lacks(ask, "ROLE") then
    local advice = config.sentinel and "jobq trusts Sentinel alone. Prefer the service's own address." or nil
    local message = "there is no ROLE, with which jobq checks the primary that Sentinel names"
    found[#found + 1] = { status = advice and "warn" or "ok", message = message, advice = advice }
  end
  if lacks(ask, "SCAN", 0, "COUNT", 1) then
    local advice = "Use jobq purge to empty a queue."
    found[#found + 1] = { status = "warn", message = "there is no SCAN, which jobq destroy needs", advice = advice }
  end
  found[1] = found[1] or { status = "ok", message = "no optional command is missing" }
  return found
end

---@param client jobq.Client
---@param queue? string one whose keys the user may read
---@return jobq.Finding
function abilities.scripts(client, queue)
  local ran, message, code = client._router:call(hash_tags.probe(client._router, ":second", queue))
  if not ran and code == "redis" and not (message or ""):find("part of a cluster", 1, true) then
    local advice = "jobq needs scripts that may use cmsgpack, struct, and keys which they have not declared."
    return { status = "fail", message = message, advice = advice }
  elseif not ran then
    return { status = "unknown", message = message, advice = "Fix the failures above first." }
  elseif hash_tags.is_greedy(client._router, queue) then
    local advice = "jobq refuses such ids here. To allow them, give the database Redis Cluster's hashing policy."
    return { status = "warn", message = "a '}' in an id would move its keys to another shard", advice = advice }
  end
  return { status = "ok", message = "scripts can use MessagePack and all the keys of a queue" }
end

--- Says in which form jobq's code runs in Redis. It loads that code, as any call does.
---@param client jobq.Client
---@param queue? string one whose keys the user may read
---@return jobq.Finding
function abilities.loader(client, queue)
  local router = client._router
  local request = hash_tags.probe(router, ":second", queue)
  local ran, message = router:call(request)
  if not ran then
    return { status = "unknown", message = message or "", advice = "Fix the failures above first." }
  elseif not request.as_script then
    return { status = "ok", message = "jobq runs as a library of Redis Functions" }
  end
  local why = router.loader:why_script(request) or "Redis refuses functions for now"
  local advice = "Functions need Redis 7 or Valkey."
  if why:find("NOPERM", 1, true) then
    advice = "For functions, add to the user's ACL: +fcall +function|load +function|list +function|delete"
  elseif why:find("OOM", 1, true) then
    advice = "jobq loads its functions when Redis has room again."
  end
  local text = "jobq runs through EVALSHA, where a single job costs Redis more than with functions (%s). %s"
  return { status = "ok", message = text:format(why, advice) }
end

return abilities
