-- A worker of the first release leaves its large claims out of `running` while it is alone in holding jobs, and names
-- itself in the field `unindexed` of `meta`. This adds those claims, so that no other code has to know of them.
local RESULT = require("jobq.protocol.letters").RESULT
local finish = require("lib.finish")
local lease = require("lib.lease")
local partition = require("lib.partition")
local running = require("lib.running")
local totals = require("lib.totals")

local LOST = "m" -- That release's letter for the result.

return function()
  local held = lease.read(partition.unindexed --[[@as string]])
  partition.read("HLEN", partition.keys.running)
  partition.ignore_memory_limit()
  for _, claim in ipairs(held.claims) do
    if claim.unindexed then
      local ids, holder = lease.ids(held, claim), lease.holder(held.worker, claim.number)
      claim.unindexed = nil
      claim.verdicts = claim.verdicts:gsub("()%" .. RESULT.open, function(position)
        if not running.add({ ids[position] }, holder)[1] then
          finish.lost(1)
          return LOST
        end
      end)
    end
  end
  redis.call("HDEL", partition.keys.meta, "unindexed")
  if not held.missing then
    lease.write(held)
  end
  totals.write() -- The script may be one that only reads.
end
