-- A queue's jobs in backoff by cause, for the Errors tab.
local backoff = require("jobq.inspect.backoff")
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local MAX_GROUPED = 1000 -- jobs, unless the viewer asks for all
local MAX_ROWS = 25

--- The button carries the count, the latest start and the latest failure that the page shows, and acts on no more.
---@param visit jobq.Visit
---@param label string
---@param shown {count: integer, last_at: number, failed_at: number, cause?: string, pattern?: string}
local function button(visit, label, shown)
  local question = ("Retry %s in backoff now?"):format(text.counted(shown.count, "job"))
  return parts.button(visit, {
    action = "promote_backoff",
    label = label,
    target = {
      queue = visit.query.queue,
      cause = shown.cause,
      count = shown.count,
      last = shown.last_at * 1e6,
      seen = shown.failed_at,
    },
    question = shown.pattern and question .. "\n\n" .. text.clip(shown.pattern, 200) or question,
  })
end

---@param visit jobq.Visit
---@param groups jobq.BackoffGroup[]|{partial: boolean}
local function coverage(visit, groups)
  local all = parts.link(http.amend(visit.query, { all = 1 }), "Count them all")
  return parts.note({
    groups.partial and { ("Only the %s jobs due first are counted. "):format(text.count(MAX_GROUPED)), all, ". " }
      or false,
    #groups > MAX_ROWS and ("These are the largest of %s causes."):format(text.count(#groups)),
  })
end

---@param visit jobq.Visit
---@param queue any
---@param stats table
---@param now number
return function(visit, queue, stats, now)
  local groups = stats.delayed > 0 and http.must(backoff.groups(queue, not visit.query.all and MAX_GROUPED or nil))
    or {}
  local shown = { unpack(groups, 1, math.min(#groups, MAX_ROWS)) }
  local rows = {}
  local all = { count = 0, last_at = 0, failed_at = 0 }
  for _, group in ipairs(groups) do
    all.count = all.count + group.count
    all.failed_at = math.max(all.failed_at, group.failed_at)
    all.last_at = math.max(all.last_at, group.last_at)
  end
  for i, pattern in ipairs(parts.errors(shown, "pattern")) do
    local group = shown[i]
    rows[i] = {
      key = group.cause,
      parts.link({ queue = queue.name, id = group.id, state = "delayed" }, pattern),
      parts.name(group.name),
      text.count(group.count),
      parts.time(group.next_at, now),
      button(visit, "Promote", group),
    }
  end
  local columns = { { "Error", "wide" }, { "Name" }, { "Jobs", "number" }, { "Next retry", "time" } }
  if visit.token then
    columns[#columns + 1] = { "", "buttons" }
  end
  local promote_all = groups[1] and button(visit, "Promote all", all)
  return {
    h('<h2 id="in-backoff">In backoff</h2>'),
    parts.section("backoff", parts.table(columns, rows, "No job waits for a retry.")),
    h('<div class="pager" id="all-backoff"><span>%s</span>%s</div>', coverage(visit, groups), promote_all),
  }
end
