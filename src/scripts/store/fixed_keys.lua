-- The keys of a partition whose names follow from no id or name of the user's.
local buckets = require("jobq.protocol.buckets")
local key_names = require("jobq.protocol.keys")
local optional = require("store.optional")

local fixed_keys = {}

--- Removes them all, with the features' and `meta`.
---@param call jobq.script.Call
function fixed_keys.remove(call)
  local keys = key_names.fixed(call.keys)
  for _, span in ipairs(buckets.SPANS) do
    keys[#keys + 1] = call.keys.history .. span.name
  end
  call:notify("fixed_keys", keys)
  redis.call("UNLINK", unpack(optional.all(call)))
  redis.call("UNLINK", unpack(keys))
end

return fixed_keys
