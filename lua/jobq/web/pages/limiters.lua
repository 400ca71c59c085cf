-- The limiters, and their busiest keys.
local h = require("jobq.web.html").format
local must = require("jobq.web.http").must
local parts = require("jobq.web.parts")
local read_limiters = require("jobq.inspect.limiters")
local text = require("jobq.util.text")

local MAX_KEYS = 50
local HELD, WAITING = { "Held", "number" }, { "Waiting", "number" }
local COLUMNS = { { "Limiter" }, HELD, WAITING, { "Granted", "short" }, { "Made to wait", "short" } }
local KEY_COLUMNS = { { "Limiter" }, { "Key", "wide" }, HELD, WAITING, { "Throttled until", "time" } }

---@param visit jobq.Visit
---@return jobq.Page
return function(visit)
  local found, totals, keys = must(read_limiters(visit.client, MAX_KEYS)), {}, {}
  for i, each in ipairs(found.limiters) do
    local held, waiting = text.count(each.held), text.count(each.waiting)
    totals[i] = { key = each.limiter, each.limiter, held, waiting, text.count(each.granted), text.count(each.waits) }
  end
  for i, each in ipairs(found.keys) do
    keys[i] = {
      key = each.limiter .. " " .. (each.key or ""),
      each.limiter,
      parts.name(each.key) or "–",
      text.count(each.held),
      text.count(each.waiting),
      parts.time(each.throttled_until, found.now),
    }
  end
  local body = {
    parts.heading("Limiters"),
    parts.section("list", parts.table(COLUMNS, totals, "No job has used a limiter.")),
    h('<h2 id="busiest">The busiest keys</h2>'),
    parts.section("keys", parts.table(KEY_COLUMNS, keys, "No key is held, waited for or throttled.")),
  }
  return { title = "Limiters", section = "Limiters", body = body }
end
