-- Some sharded servers take a key's hash tag up to its last "}", not its first. There an id or a group with that
-- character has its keys on another shard than its queue, so it is refused before anything is stored.
local Partition = require("jobq.storage.partition")
local keys = require("jobq.protocol.keys")
local log = require("jobq.util.log")

local hash_tags = {}

local is_greedy = setmetatable({}, { __mode = "k" }) ---@type table<jobq.Router, boolean>

--- Returns a call of a script that does nothing, with a second key that ends in `suffix`.
---@param router jobq.Router
---@param suffix string
---@param queue? string one whose keys the user may read
---@return jobq.Request
function hash_tags.probe(router, suffix, queue)
  local name = queue or "probe"
  local key = keys.meta(router.config.prefix, name)
  return Partition.bare_request("probe", Partition.slot_of(name), { key, key .. suffix })
end

--- Asks the server once.
---@param router jobq.Router
---@param queue? string
---@return boolean? greedy
---@return string? message
---@return string? code
function hash_tags.is_greedy(router, queue)
  if is_greedy[router] == nil then
    local reply, message, code = router:call(hash_tags.probe(router, ":a}b", queue))
    if not (reply or message and message:find("CROSSSLOT", 1, true)) then
      return nil, message, code
    end
    is_greedy[router] = not reply
  end
  return is_greedy[router]
end

--- Says why a text cannot be part of a key, if it cannot.
---@param partitions jobq.Partitions
---@param text string
---@param what string
---@return string? message
---@return string? code
function hash_tags.refusal(partitions, text, what)
  if not text:find("}", 1, true) then
    return nil
  end
  local greedy, message, code = hash_tags.is_greedy(partitions.router, partitions.name)
  if greedy then
    local why = "%s '%s' has a '}', which this server's rule for hash tags would put on another shard than its queue"
    return why:format(what, log.printable(text)), "invalid"
  end
  return message, code
end

--- The same for the two parts of a job that go into keys.
---@param partitions jobq.Partitions
---@param id string
---@param group? string
---@return string? message
---@return string? code
function hash_tags.job_refusal(partitions, id, group)
  local message, code = hash_tags.refusal(partitions, id, "the id")
  if message or not group then
    return message, code
  end
  return hash_tags.refusal(partitions, group, "the group")
end

return hash_tags
