-- One page of records, from several sources in turn. A cursor is "" at the start, and then "BEGAN:SOURCE:POSITION",
-- with the time of the first page.
local listing = require("store.listing")
local numbers = require("store.numbers")
local records = require("store.records")

local page = { SPARE_ITEMS = 1000 } -- A page looks at this many items beyond its limit, since some may be stale.

local MAX_KIB, SHORT_KIB = 4096, 64

---@class jobq.script.PageRequest
---@field cursor string
---@field limit number
---@field state? string of all the jobs; without it, each is waiting or delayed by its own time
---@field state_of? fun(job: jobq.script.Job): string gives each job's state in place of that
---@field sources fun(began: string): jobq.script.Source[]
---@field includes? fun(job: jobq.script.Job): boolean
---@field wants_places? boolean a cursor for each record too

---@param record table
---@return number
local function kib_of(record)
  local bytes = 0
  for _, part in ipairs({ record[3], record[5] }) do
    for _, text in ipairs(part) do
      bytes = bytes + (text and #text or 0)
    end
  end
  return bytes / 1024
end

--- Adds a job's record, and returns false if it is left for the next page.
---@param call jobq.script.Call
---@param request jobq.script.PageRequest
---@param found {[integer]: table, kib: number}
---@param job jobq.script.Job?
---@return boolean
local function add(call, request, found, job)
  if not job or job.elsewhere or request.includes and not request.includes(job) then
    return true
  end
  local state = request.state_of and request.state_of(job) or request.state or records.waiting_state(call, job)
  local record = records.of(call, job, state)
  found.kib = found.kib + kib_of(record)
  if found[1] and (call.reply_size == "brief" or call.reply_size and found.kib > SHORT_KIB) then
    return false
  end
  found[#found + 1] = record
  return true
end

---@param call jobq.script.Call
---@param request jobq.script.PageRequest
---@return table reply {records, the next cursor or "", each record's cursor}
function page.read(call, request)
  local began, first_source, position = request.cursor:match("^(%d+):(%d+):(.*)$")
  began = numbers.digits(math.min(tonumber(began) or call.now, call.now))
  local sources, found, places = request.sources(began), { kib = 0 }, {}
  local budget = request.limit + page.SPARE_ITEMS
  for number = math.max(tonumber(first_source) or 1, 1), #sources do
    local prefix = began .. ":" .. number .. ":"
    for item in sources[number](call, position or "") do
      local has_room = #found < request.limit and found.kib < MAX_KIB and budget > 0
      local job, work
      if has_room then
        job, work = item.job()
      end
      if not (has_room and add(call, request, found, job)) then
        if (request.state or "waiting") == "waiting" and not request.state_of then
          listing.keep_open(call, began)
        end
        return { found, prefix .. item.position(), places }
      elseif request.wants_places and #places < #found then
        places[#found] = prefix .. item.position()
      end
      budget = budget - 1 - (work or 0)
    end
    position = nil
  end
  return { found, "", places }
end

return page
