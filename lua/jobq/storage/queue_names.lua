-- The set of the queues' names under a prefix.
local Partition = require("jobq.storage.partition")
local core = require("jobq.core")
local keys = require("jobq.protocol.keys")

local queue_names = {}

---@param router jobq.Router
function queue_names.names(router)
  local key = keys.registry(router.config.prefix)
  return router:call({ slot = Partition.slot_of(key), bytes = core.command({ "SMEMBERS", key }) })
end

---@param router jobq.Router
---@param name string
---@param force "0"|"1" whether to do it on a full Redis too
---@return jobq.Request
function queue_names.request(router, name, force)
  local key = keys.registry(router.config.prefix)
  return Partition.bare_request("register", Partition.slot_of(key), { key }, { name, force })
end

---@param router jobq.Router
---@param name string
function queue_names.remove(router, name)
  local key = keys.registry(router.config.prefix)
  return router:call({ slot = Partition.slot_of(key), bytes = core.command({ "SREM", key, name }) })
end

return queue_names
