-- What the buttons do. An action's outcome is kept in Redis under its form's `once` token. So a form that is sent
-- again gets the first answer, and the next page reads its notice from there: a link cannot put words on a page.
local backoff = require("jobq.inspect.backoff")
local copies = require("jobq.inspect.copies")
local errors = require("jobq.inspect.errors")
local group = require("jobq.inspect.group")
local http = require("jobq.web.http")
local json = require("jobq.util.json")
local parts = require("jobq.web.parts")
local queue_page = require("jobq.web.pages.queue")
local receipt = require("jobq.inspect.receipts")
local run_schedule = require("jobq.inspect.actions").run_schedule
local text = require("jobq.util.text")

local must = http.must

local actions = {}

local TOKEN = "^" .. ("%x"):rep(16) .. "%x*$"
local ANY_STATE = {}
for _, state in ipairs(copies.STATES) do
  ANY_STATE[state] = true
end

--- The copy of a job that a button was shown for, if it is still in one of these states.
---@param queue any
---@param target {id?: string, copy?: string}
---@param states table<string, boolean>
---@return jobq.Copy?
local function find_copy(queue, target, states)
  for _, job in ipairs((must(copies.of(queue, target.id or "")))) do
    if states[job.state] and parts.copy_key(job) == target.copy then
      return job
    end
  end
end

---@param queue any
---@param id string
local function job_named(queue, id)
  return { "The job ", parts.job_link(queue.name, { id = id }) }
end

--- The notice of a job that was made to run. It may have succeeded at once, and left no record.
---@param queue any
---@param outcome {id: string, copy?: string}
---@param if_waiting string
---@param if_done string
local function set_going(queue, outcome, if_waiting, if_done)
  local job = find_copy(queue, outcome, ANY_STATE)
  if not job or job.state == "done" then
    return { "The job ", parts.name(outcome.id), if_done }
  end
  return (job.state == "waiting" or job.state == "running") and { job_named(queue, outcome.id), if_waiting }
end

---@param given? string JSON, or nothing
---@return any
local function signal_value(given)
  if not (given or ""):find("%S") then
    return nil
  end
  local value, problem = json.decode_verbatim(given --[[@as string]])
  return problem and http.refuse(400, ('The value is not JSON, such as 42 or "paid": %s'):format(problem)) or value
end

---@param field? string
---@return integer
local function shown_figure(field)
  local number = http.whole(field)
  if not number then
    return http.refuse(400, "The form does not say which jobs it showed.")
  end
  return number
end

--- An action on the dead jobs that a page showed.
---@param change "retry"|"delete"
---@param past string
---@return jobq.Action
local function for_dead_jobs(change, past)
  return {
    apply = function(queue, target)
      local shown = { cause = target.cause, variant = target.variant, name = target.name }
      for _, field in ipairs({ "count", "first", "last" }) do
        shown[field] = shown_figure(target[field])
      end
      return (must(errors.change(queue, change, shown)))
    end,
    notice = function(_, tally)
      return ("%s %s. %s"):format(past, text.counted(tally.changed, "job"), errors.skipped(tally) or "")
    end,
  }
end

---@param change "pause"|"resume"
---@param past string
---@return jobq.Action
local function for_group(change, past)
  return {
    apply = function(queue, target)
      local named = must(queue:group(target.group or ""))
      return must(named[change](named)) and { group = named.name }
    end,
    notice = function(queue, outcome)
      local holds = must(group.state(queue:group(outcome.group))).paused == (change == "pause")
      return holds and { past, " the group ", parts.group_link(queue.name, outcome.group), "." }
    end,
  }
end

---@class jobq.Action
---@field apply fun(queue: any, target: table<string, string>, sent: {form: table, client: any}): table its outcome
---@field notice fun(queue: any, outcome: table): any returns nothing once it is no longer true

---@type table<string, jobq.Action>
local ACTIONS = {
  pause = {
    apply = function(queue)
      return must(queue:pause()) and {}
    end,
    notice = function(queue)
      return must(queue:stats()).paused and ("Paused %s. Jobs that are running will finish."):format(queue.name)
    end,
  },
  resume = {
    apply = function(queue)
      return must(queue:resume()) and {}
    end,
    notice = function(queue)
      return not must(queue:stats()).paused and ("Resumed %s."):format(queue.name)
    end,
  },
  pause_group = for_group("pause", "Paused"),
  resume_group = for_group("resume", "Resumed"),
  retry = {
    apply = function(queue, target)
      local job = find_copy(queue, target, { dead = true })
      if not job then
        return http.refuse(409, "That job is no longer dead.")
      end
      return must(queue:retry(job.id)) and { id = job.id, copy = target.copy }
    end,
    notice = function(queue, outcome)
      return set_going(queue, outcome, " was put back in the queue.", " was retried, and has run.")
    end,
  },
  cancel = {
    apply = function(queue, target)
      local job = find_copy(queue, target, copies.LIVE)
      if not job then
        return http.refuse(409, "That job has ended already.")
      end
      return must(queue:cancel(job.id)) and { id = job.id }
    end,
    notice = function(queue, outcome)
      local enqueued_again = false
      for _, job in ipairs((must(copies.of(queue, outcome.id)))) do
        if job.stopping then
          return { job_named(queue, job.id), " was asked to stop, and is still running." }
        end
        enqueued_again = enqueued_again or copies.LIVE[job.state]
      end
      return not enqueued_again and { "The job ", parts.name(outcome.id), " was cancelled." }
    end,
  },
  promote = {
    apply = function(queue, target)
      local job = find_copy(queue, target, { delayed = true })
      if not job then
        return http.refuse(409, "That job is no longer delayed.")
      end
      return must(queue:promote(job.id)) and { id = job.id, copy = target.copy }
    end,
    notice = function(queue, outcome)
      return set_going(queue, outcome, " is due now.", " was promoted, and has run.")
    end,
  },
  promote_backoff = {
    apply = function(queue, target)
      local shown = { cause = target.cause, count = shown_figure(target.count), last = shown_figure(target.last) }
      shown.seen = shown_figure(target.seen)
      return (must(backoff.promote_shown(queue, shown)))
    end,
    notice = function(_, tally)
      return ("Promoted %s. %s"):format(text.counted(tally.changed, "job"), errors.skipped(tally) or "")
    end,
  },
  signal = {
    apply = function(queue, target, sent)
      local name, job = ngx.unescape_uri(sent.form.signal or ""), find_copy(queue, target, { blocked = true })
      local is_awaited = false
      for _, awaited in ipairs(job and job.signals or {}) do
        is_awaited = is_awaited or awaited == name
      end
      if not is_awaited then
        return http.refuse(409, "That job no longer waits for this signal.")
      end
      return { name = name, status = must(queue:signal(name, signal_value(sent.form.value))) }
    end,
    notice = function(_, outcome)
      return {
        "The signal ",
        parts.name(outcome.name),
        outcome.status == "sent" and " was sent." or " had been sent before.",
      }
    end,
  },
  cancel_tagged = {
    apply = function(_, target, sent)
      return { tag = target.tag, count = must(sent.client:tagged(target.tag or ""):cancel()) }
    end,
    notice = function(_, outcome)
      return { "Cancelled ", text.counted(outcome.count, "job"), " with the tag ", parts.name(outcome.tag), "." }
    end,
  },
  retry_dead = for_dead_jobs("retry", "Retried"),
  delete_dead = for_dead_jobs("delete", "Deleted"),
  run_schedule = {
    apply = function(queue, target)
      return { key = target.key, id = must(run_schedule(queue, target.key or "")) }
    end,
    notice = function(queue, outcome)
      local job = parts.job_link(queue.name, { id = outcome.id, state = "waiting" })
      return { "The schedule ", parts.name(outcome.key), " enqueued the job ", job, "." }
    end,
  },
}

---@param visit jobq.Visit
---@param form table<string, string>
---@return string link to the page to show next
function actions.apply(visit, form)
  local action = ACTIONS[form.action]
  if not action or not (form.once or ""):sub(1, 64):find(TOKEN) then
    http.refuse(400, "There is no such action.")
  end
  local queue = queue_page.named(visit)
  local token = form.once:sub(1, 64)
  local result = must(receipt.once(queue, token, function()
    local result = { action = form.action }
    result.refusal = http.attempt(function()
      result.outcome = action.apply(queue, visit.query, { form = form, client = visit.client })
    end)
    return result
  end))
  if result.refusal then
    http.refuse(result.refusal.status, result.refusal.message)
  end
  return http.link(http.amend(http.decode(visit.query.back), { did = token .. "." .. queue.name }))
end

--- What the action that led to this page did, for as long as that is true and its outcome is kept.
---@param visit jobq.Visit
---@return any
function actions.notice(visit)
  local token, name = (visit.query.did or ""):match("^(%x+)%.([%w_.:-]+)$")
  local queue = token and queue_page.find(visit, name)
  local result = queue and must(receipt.read(queue, token))
  local action = result and result.outcome and ACTIONS[result.action]
  return action and action.notice(queue, result.outcome)
end

return actions
