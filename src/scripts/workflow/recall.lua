-- Reads one page of a job's memory, or returns nil if that is gone. ARGV: schema, the token, then one of:
--
--   entries, first            returns {the values from `first` on, revivals, and on the first page all names}
--   endings, first, number    returns how the children of the await with that number have ended, from `first` on
--   queues, 1, number         returns those children's queues, as lua/jobq/storage/placement.lua writes them
local partition = require("lib.partition")

local PAGE = 1000

partition.open()
local memory = require("lib.workflow.memory")
local held, first = partition.workflow_keys and memory.read(ARGV[2]), ARGV[4] + 0
if not held then
  return false
elseif ARGV[3] == "queues" then
  return redis.call("HGET", held.key, "q" .. ARGV[5])
elseif ARGV[3] == "endings" then
  local total = require("lib.workflow.awaits").read(held, ARGV[5]).state.total
  return memory.page(held, ARGV[5] .. ".", first, math.min(first + PAGE - 1, total))
end
local values = memory.page(held, "v", first, math.min(first + PAGE - 1, held.count))
return { values, held.revivals, first == 1 and memory.names(held) or nil }
