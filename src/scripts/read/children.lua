-- Reads for q:children. ARGV: schema, then one of:
--
--   await, id, number, first, limit   returns 0 if there is no such job, and nil if it has no await from that entry on.
--                                     Else {the await's number, its state, its queues, the endings from `first` on,
--                                     1 if another await follows}. With the number -1 it takes the last await.
--   states, family, positions...      returns the state of each of those children that this partition knows
--   sample, family, count             returns the positions of some live children
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local protocol = require("jobq.protocol.workflow")
local records = require("lib.records")

require("lib.script").open()
local keys = partition.workflow_keys
if ARGV[2] ~= "await" and not keys then
  return {}
elseif ARGV[2] == "sample" then
  return redis.call("HRANDFIELD", keys.children .. ARGV[3], ARGV[4])
elseif ARGV[2] == "states" then
  local live = redis.call("HMGET", keys.children .. ARGV[3], unpack(ARGV, 4))
  local states = redis.call("HMGET", keys.family .. ARGV[3], unpack(ARGV, 4))
  for i, ending in ipairs(states) do
    local state = live[i] and select(2, records.newest(protocol.child_id(ARGV[3], ARGV[i + 3] + 0)))
    states[i] = state or ending and protocol.state_of(ending)
  end
  return states
end

local live = jobs.live(ARGV[3])
local job = live and live.memory and live or records.newest(ARGV[3]) -- A follow-up is newer, and has no children.
local held, numbers = job and job.memory and require("lib.workflow.memory").read(job.memory), {}
for number in (held and require("lib.workflow.awaits").numbers(held) or ""):gmatch("%d+") do
  numbers[#numbers + 1] = number + 0 >= ARGV[4] + 0 and number or nil
end
local number = numbers[ARGV[4] == "-1" and #numbers or 1]
if not (held and number) then
  return not job and 0
end
local state, queues = unpack(redis.call("HMGET", held.key, "v" .. number, "q" .. number))
local first, endings = ARGV[5] + 0, {}
local last = math.min(first + ARGV[6] - 1, cmsgpack.unpack(state).total)
for i, ending in ipairs(require("lib.workflow.memory").page(held, number .. ".", first, last)) do
  endings[i] = ending and protocol.state_of(ending)
end
return { number + 0, state, queues, endings, number ~= numbers[#numbers] and 1 or 0 }
