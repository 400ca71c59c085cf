-- A queue's settings and its number of partitions. Every partition stores the settings, as "name=value" words.
local parse_settings = require("jobq.protocol.parse_settings")
local schema = require("jobq.storage.schema")

local settings = {}

---@param stored table<string, string|number|false>
---@return string
function settings.to_text(stored)
  local words = {}
  for name, value in pairs(stored) do
    words[#words + 1] = name .. "=" .. (type(value) == "number" and ("%.0f"):format(value) or value or "")
  end
  return table.concat(words, " ")
end

--- Also brings `partitions.list` up to date.
---@param partitions jobq.Partitions
---@param intent jobq.Intent
---@return table? stored
---@return string? message
---@return string? code
function settings.read(partitions, intent)
  local deadline = partitions.router:deadline()
  local reply, message, code =
    schema.recover({ partitions = partitions, partition = partitions.list[1] }, intent, deadline)
  if reply then
    reply, message, code = schema.read(partitions, deadline)
  end
  if not reply then
    return nil, message, code
  end
  return parse_settings(reply.settings)
end

---@param partitions jobq.Partitions
---@param stored table
function settings.change(partitions, stored)
  local replies, message, code = partitions:each("configure", { settings.to_text(stored) }, "force")
  if not replies then
    return nil, message, code
  end
  return true
end

--- Makes each partition refuse enqueues from the moment that it is found empty.
---@param partitions jobq.Partitions
local function close_all(partitions)
  local router = partitions.router
  local deadline, freeze = router:deadline(), { "freeze", math.ceil(router.config.timeout * 3000) }
  for i, partition in ipairs(partitions.list) do
    local empty, message, code = router:call(partition:request("shape", i == 1 and freeze or { "seal" }), deadline)
    if empty == 2 then
      local text = "queue '%s' cannot change its partitions while a group has an override, a pause or a schedule"
      return nil, text:format(partitions.name), "conflict"
    elseif empty ~= 1 then
      local not_empty = ("queue '%s' must be empty, of dead jobs too, to change its partitions"):format(partitions.name)
      return nil, message or not_empty, code or "conflict"
    end
  end
  return true
end

--- The first partition is rewritten first and is the authority. If this call is cut short before that, clients reopen
--- the old partitions once the freeze is over; if after, they finish the change.
---@param partitions jobq.Partitions
---@param count integer
---@param stored table all the settings
function settings.repartition(partitions, count, stored)
  local router, old, text = partitions.router, partitions.list, settings.to_text(stored)
  local closed, message, code = close_all(partitions)
  local first
  if closed then
    first, message, code = schema.read(partitions)
  end
  if not first then
    settings.change(partitions, { frozen = false })
    return nil, message, code
  end
  first.settings = text
  if stored.foreign_options then -- The script `configure` would add it, but these settings do not go through that.
    first.features = first.features .. " foreign_options"
  end
  partitions:assume(count)
  local deadline, requests, current = router:deadline(), {}, {}
  for i, partition in ipairs(partitions.list) do
    requests[i], current[partition.keys.meta] = schema.copy_request(partition, first), true
  end
  for _, partition in ipairs(old) do
    requests[#requests + 1] = not current[partition.keys.meta] and partition:request("shape", { "retire" }) or nil
  end
  for _, request in ipairs(requests) do
    local ok
    ok, message, code = router:call(request, deadline)
    if not ok then
      return nil, message, code
    end
  end
  return true
end

return settings
