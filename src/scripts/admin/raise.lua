-- Raises a partition to format 2, with a feature. Workers that read only format 1 are refused from then on, and could
-- not report their jobs, so nothing changes while one of them has a lease.
--
-- ARGV: schema, the feature, "check" to change nothing or "raise". Returns 1, or the id of such a worker.
local clock = require("lib.clock")
local lease = require("lib.lease")
local partition = require("lib.partition")
local script = require("lib.script")
local keys = partition.keys

local MAX_WORKERS = 10000

script.open({ must_exist = true })
assert(not require("jobq.protocol.features").find_unknown(ARGV[2]), "unknown feature")

local expired = {}
for _, key in ipairs(partition.features and {} or { keys.leases, keys.doomed }) do
  local found = partition.read("ZREVRANGE", key, "0", MAX_WORKERS - 1, "WITHSCORES")
  for i = 1, #found, 2 do
    local held = lease.read(found[i])
    local is_old = not (held.format or held.missing)
    if is_old and tonumber(found[i + 1]) > clock.now then
      return found[i]
    end
    expired[#expired + 1] = is_old and held or nil
  end
end
if ARGV[3] == "check" then
  return 1
end

partition.ignore_memory_limit()
-- Such a worker may be alive, and now cannot come back. Recovery charges no attempt for the jobs of a shared lease.
for _, held in ipairs(expired) do
  held.shared = true
  lease.write(held)
end
require("lib.features").store(ARGV[2])
return 1
