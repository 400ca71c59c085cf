-- Reads one page of a job's checkpoints, or returns nil if they are gone. `part` is one of:
--
--   entries   returns {the values from `first` on, revivals, and on the first page all names and 1 if a child
--             that it needs has been undone}
--   endings   returns how the children of the await with that number have ended, from `first` on
--   queues    returns those children's queues, as the client has packed them
--   shape     returns their keys and job names, if those are too many for the await's state
--   stamps    returns those of all entries
local awaits = require("features.workflow.awaits")
local checkpoints = require("features.workflow.checkpoints")

local PAGE = 1000

---@param call jobq.script.Call
---@param token string
---@param part string
---@param from string
---@param number string of an await
local function run(call, token, part, from, number)
  local held, first = checkpoints.read(call, token), from + 0
  if not held then
    return false
  elseif part == "queues" then
    return redis.call("HGET", held.key, "q" .. number)
  elseif part == "shape" then
    return redis.call("HGET", held.key, "s" .. number)
  elseif part == "stamps" then
    return checkpoints.stamps(held)
  elseif part == "endings" then
    local total = awaits.read(held, number).state.total
    return checkpoints.page(held, number .. ".", first, math.min(first + PAGE - 1, total))
  end
  local values = checkpoints.page(held, "v", first, math.min(first + PAGE - 1, held.count))
  if first > 1 then
    return { values, held.revivals }
  end
  return { values, held.revivals, checkpoints.names(held), held.is_undone and 1 or 0 }
end

return { mode = "read", run = run }
