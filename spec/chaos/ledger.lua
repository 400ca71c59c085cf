-- The record of a chaos run, kept outside Redis. Each process appends to a file of its own, a line for each event:
-- the machine's monotonic time, then one of
--
--   accepted ID       an enqueue returned "queued", on the replicas asked for
--   doubtful ID       it returned `unknown` or `unconfirmed`
--   refused ID        it failed with a code that means "certainly not stored"
--   duplicate ID      it returned "duplicate", although no id is sent twice
--   start ID WORKER   a handler began
--   end ID WORKER     it returned
--   done ID WORKER    Redis accepted that worker's trim
--   fault KIND WORKER SINCE   a fault ended; WORKER is "-" unless one was its target
--   total NAME COUNT  one of the queue's totals at the end
local core = require("jobq.core")

local ledger = {}

---@class chaos.Event
---@field at number
---@field what string
---@field subject string an id, a kind of fault or a total's name
---@field detail string
---@field since? number

--- Each line is flushed, so that SIGKILL loses none.
---@param path string
---@return fun(...: string|number)
function ledger.writer(path)
  local file = assert(io.open(path, "a"))
  return function(...)
    file:write(("%.6f %s\n"):format(core.now(), table.concat({ ... }, " ")))
    file:flush()
  end
end

---@param paths string[]
---@return chaos.Event[] in the order of time
function ledger.read(paths)
  local events = {}
  for _, path in ipairs(paths) do
    for line in io.lines(path) do
      local at, what, subject, detail, since = line:match("^(%S+) (%a+) (%S+) ?(%S*) ?(%S*)$")
      assert(at, "a damaged line in " .. path)
      events[#events + 1] = { at = tonumber(at), what = what, subject = subject, detail = detail, line = #events }
      events[#events].since = tonumber(since)
    end
  end
  table.sort(events, function(a, b)
    return a.at < b.at or a.at == b.at and a.line < b.line
  end)
  return events
end

return ledger
