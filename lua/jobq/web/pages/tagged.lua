-- The jobs that have one tag, in every queue.
local h = require("jobq.web.html").format
local pager = require("jobq.web.pager")
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local COLUMNS = { { "Job" }, { "Queue" }, { "Name" }, { "State", "short" }, { "Arguments", "wide" } }
local MISSING = "No job has this tag. One that has ended leaves a record only if it is dead or has the option keep."
local QUESTION = "Cancel every live job with the tag %s, in all queues? That is %s now. Their undos will run."

---@param visit jobq.Visit
---@return jobq.Page
return function(visit)
  local tag, rows, live = visit.query.tag, {}, 0
  local jobs, cursor = pager.read(function(from, limit)
    return visit.client:tagged(tag):list({ cursor = from, limit = limit })
  end, visit.query.cursor)
  for i, job in ipairs(jobs) do
    live = live + (job.ended_at and 0 or 1)
    rows[i] = {
      key = job.queue .. " " .. job.id .. " " .. tostring(parts.copy_key(job)),
      parts.job_link(job.queue, job),
      parts.queue_link(job.queue),
      parts.name(job.name),
      parts.state(job),
      parts.arguments(job),
    }
  end
  local is_whole = not (cursor or visit.query.cursor)
  local count = (is_whole and "" or "at least ") .. text.counted(live, "job")
  local cancel = jobs[1]
    and (live > 0 or not is_whole)
    and parts.button(visit, {
      action = "cancel_tagged",
      label = "Cancel all",
      target = { queue = jobs[1].queue, tag = tag }, -- That queue keeps the action's receipt.
      question = QUESTION:format(text.label(tag, 80), count),
      back = { tag = tag },
    })
  local body = {
    parts.heading({ "Tagged ", h('<span class="id">%s</span>', tag) }, cancel),
    parts.section("list", parts.table(COLUMNS, rows, MISSING)),
    pager.follow(visit.query, { shown = #rows, cursor = cursor }),
  }
  return { title = text.label(tag, 40), body = body }
end
