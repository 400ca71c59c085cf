-- Reads for q:children. The first argument names one of the functions below.
local awaits = require("features.workflow.awaits")
local checkpoints = require("features.workflow.checkpoints")
local jobs = require("store.jobs")
local protocol = require("jobq.protocol.workflow")
local records = require("store.records")
local workflow_keys = require("features.workflow.keys")

local reads = {}

local MAX_SHAPE_BYTES = 32 * 1024

--- Returns the positions of some live children, which stay the same while those do.
---@param call jobq.script.Call
---@param family string
---@param count string
function reads.sample(call, family, count)
  local key, positions, cursor = workflow_keys.of(call).children .. family, {}, "0"
  repeat
    local page = redis.call("HSCAN", key, cursor, "COUNT", "100")
    for i = 1, #page[2], 2 do
      positions[#positions + 1] = page[2][i] + 0
    end
    cursor = page[1]
  until positions[1] or cursor == "0"
  table.sort(positions)
  return { unpack(positions, 1, math.min(#positions, count + 0)) }
end

--- Returns the state of each of some children that this partition knows.
---@param call jobq.script.Call
---@param family string
---@param ... string positions
function reads.states(call, family, ...)
  local keys, positions = workflow_keys.of(call), { ... }
  local live = redis.call("HMGET", keys.children .. family, ...)
  local states = redis.call("HMGET", keys.family .. family, ...)
  for i, ending in ipairs(states) do
    local state = live[i] and select(2, records.newest(call, protocol.child_id(family, positions[i] + 0)))
    states[i] = state or ending and protocol.state_of(ending)
  end
  return states
end

--- Returns 0 if there is no such job, and nil if it has no await from an entry on. Otherwise it returns {the await's
--- number, its state, its queues, the endings from `first` on, 1 if another await follows, a shape that is not in
--- its state and is not too large}.
---@param call jobq.script.Call
---@param id string
---@param from string the entry's number, or -1 for the last await
---@param first string
---@param limit string
function reads.await(call, id, from, first, limit)
  local live = jobs.live(call, id)
  local job = live and live.checkpoints and live or records.newest(call, id) -- A follow-up has no children.
  if not job then
    return 0
  end
  local held, later = checkpoints.read(call, job.checkpoints), {}
  for number in (held and awaits.numbers(held) or ""):gmatch("%d+") do
    if number + 0 >= from + 0 then
      later[#later + 1] = number
    end
  end
  local number = later[from == "-1" and #later or 1]
  if not (held and number) then
    return false
  end
  local state, queues = unpack(redis.call("HMGET", held.key, "v" .. number, "q" .. number))
  local last, endings = math.min(first + limit - 1, cmsgpack.unpack(state).total), {}
  for i, ending in ipairs(checkpoints.page(held, number .. ".", first + 0, last)) do
    endings[i] = ending and protocol.state_of(ending)
  end
  local has_shape = redis.call("HSTRLEN", held.key, "s" .. number) <= MAX_SHAPE_BYTES
  local shape = has_shape and redis.call("HGET", held.key, "s" .. number)
  return { number + 0, state, queues, endings, number ~= later[#later] and 1 or 0, shape }
end

---@param call jobq.script.Call
---@param name string
local function run(call, name, ...)
  return reads[name](call, ...)
end

return { mode = "read", run = run }
