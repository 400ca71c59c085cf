-- Runs the jobs that were in flight at a crash, so that another crash says something about them.
-- src/scripts/transitions/suspicion.lua is Redis's side, and says what a job's number of `suspects` means.
--
-- A worker of one slot tells Redis when it starts and ends any suspect, so the next crash names its culprit. A worker
-- of several does that only for limited suspects, and puts one off while too many of them run. Other jobs never wait.
local core = require("jobq.core")
local outcome = require("jobq.worker.outcome")

local describe_error = core.protect(outcome.of_error)

---@class jobq.Suspects
---@field context jobq.Context
---@field running table<jobq.Entry, integer> those that Redis has been told of, with their numbers
local Suspects = {}
Suspects.__index = Suspects

---@param context jobq.Context
---@return jobq.Suspects
function Suspects.new(context)
  return setmetatable({ context = context, running = {} }, Suspects)
end

--- Tells whether a job with this number of `suspects` has to run under `guard`, and so in no batch with others.
---@param suspects integer
---@return boolean
function Suspects:needs_guard(suspects)
  return suspects > 0 or self.context.slots == 1
end

---@param entry jobq.Entry
---@return boolean
function Suspects:has_room_for(entry)
  local count, most = 1, entry.suspects or 0
  for _, limit in pairs(self.running) do
    count = count + 1
    most = math.min(most, limit)
  end
  return count == 1 or count <= most
end

---@param entry jobq.Entry
---@param how "alone"|"beside"|"ended"
---@return boolean told
function Suspects:tell(entry, how)
  local words = { entry.id, self.context.identity.worker, entry.claim.number, how }
  return self.context.router:call(entry.claim.source.partition:request("mark_suspect", words)) == 1
end

--- Returns what to call in place of a suspect's handler. `release` has to follow the call, however that ends.
---@param entry jobq.Entry
---@param handler function
---@return function
function Suspects:guard(entry, handler)
  return function(args, job)
    if not self:has_room_for(entry) then
      return outcome.new({ kind = "deferred" })
    end
    self.running[entry] = entry.suspects
    if not self:tell(entry, self.context.slots == 1 and "alone" or "beside") then
      return outcome.new({ kind = "deferred" })
    end
    local returned, first, second = xpcall(handler, describe_error, args, job)
    self:tell(entry, "ended")
    if not returned then
      return outcome.new(outcome.of_call(false, first))
    end
    return first, second
  end
end

---@param entry jobq.Entry
function Suspects:release(entry)
  self.running[entry] = nil
end

return Suspects
