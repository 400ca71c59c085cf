-- The pieces that pages are made of. page.js matches an element with its newer self by `id` or `data-key`.
local core = require("jobq.core")
local excerpt = require("jobq.util.excerpt")
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local text = require("jobq.util.text")
local values = require("jobq.web.values")

local parts = {}

---@param query table
---@param content any
function parts.link(query, content)
  return h('<a href="%s">%s</a>', http.link(query), content)
end

--- A user's name for something. One that is cut has the whole as its title.
---@param name string
---@param most integer
local function shortened(name, most)
  return #name > most and h('<span title="%s">%s</span>', name, text.label(name, most)) or name
end

---@param queue string
function parts.queue_link(queue)
  return parts.link({ queue = queue }, queue)
end

---@param queue string
---@param name string
function parts.group_link(queue, name)
  local to = http.link({ queue = queue, view = "group", group = name })
  return h('<a class="name" href="%s">%s</a>', to, shortened(name, 80))
end

--- Tells the copies of an id apart, and stays the same while one of them changes state.
---@param job {enqueued_at?: number}
---@return string?
function parts.copy_key(job)
  return job.enqueued_at and ("%.0f"):format(job.enqueued_at * 1e6)
end

--- The address of one copy of a job, with the state in which it was seen.
---@param queue string
---@param job {id: string, state?: string, enqueued_at?: number}
---@return table query
function parts.job_query(queue, job)
  return { queue = queue, id = job.id, state = job.state, copy = parts.copy_key(job) }
end

---@param queue string
---@param job {id: string, state?: string, enqueued_at?: number}
function parts.job_link(queue, job)
  return h('<a class="id" href="%s">%s</a>', http.link(parts.job_query(queue, job)), shortened(job.id, 64))
end

--- A user's text, with its spaces kept.
---@param name? string
function parts.name(name)
  return name and h('<span class="name">%s</span>', shortened(name, 80))
end

---@param label string
---@param tone? string a state's name
function parts.badge(label, tone)
  return h('<span class="badge %s">%s</span>', tone or label, label)
end

---@param job jobq.Record
function parts.state(job)
  return job.stopping and parts.badge("stopping", "delayed") or parts.badge(job.state)
end

---@param content any
function parts.note(content)
  return h('<span class="note">%s</span>', content)
end

---@param at? number
---@param now number by Redis's clock, as `at` is
function parts.time(at, now)
  if not at then
    return nil
  end
  local ahead = at - now
  local words = math.abs(ahead) < 1 and "now"
    or (ahead > 0 and "in %s" or "%s ago"):format(text.duration(math.abs(ahead)))
  return h("<time>%s <small>%s</small></time>", words, os.date("!%Y-%m-%d %H:%M:%S UTC", math.floor(at)))
end

---@param job {args?: table, omitted?: table}
function parts.arguments(job)
  if job.omitted and job.omitted.args then
    return parts.note("too large for Redis to send")
  end
  return h("<code>%s</code>", values.line(job.args))
end

---@param visit jobq.Visit
---@param job jobq.Record
---@param back? table
function parts.promote_button(visit, job, back)
  local target = parts.job_query(visit.query.queue, job)
  local question = ("Make the job %s due now?"):format(text.label(job.id, 64))
  return parts.button(
    visit,
    { action = "promote", label = "Promote", target = target, question = question, back = back }
  )
end

---@param visit jobq.Visit
---@param job jobq.Record
---@param options? {back?: table, has_live_copy?: boolean}
function parts.cancel_button(visit, job, options)
  local has_live_copy = options and options.has_live_copy
  local question = has_live_copy and "Cancel this job, and the other live copy of its id?" or "Cancel this job?"
  if job.reason == "children" then
    question = question .. " Its live descendants are cancelled too."
  end
  if job.undos then
    question = question .. " Its undos will run."
  end
  local button = { action = "cancel", label = "Cancel job", question = question, back = options and options.back }
  button.target = parts.job_query(visit.query.queue, job)
  return parts.button(visit, button)
end

--- Each item's message, cut short so that different ones still look different.
---@param items table[]
---@param field string
---@return any[]
function parts.errors(items, field)
  local labels = {}
  for i, label in ipairs(excerpt.distinct(items, field, 200)) do
    labels[i] = h('<code class="error">%s</code>', label ~= "" and label or "(no message)")
  end
  return labels
end

---@param content any
function parts.empty(content)
  return h('<p class="card empty">%s</p>', content)
end

local FORM = '<form data-key="%s" method="post" action="%s" data-confirm="%s">'
  .. '<input type="hidden" name="token" value="%s"><input type="hidden" name="once" value="%s">'
  .. '%s<button name="action" value="%s">%s</button></form>'

---@class jobq.Button
---@field action string see actions.lua
---@field label string
---@field target table the action's query, with `queue`
---@field question? string asked first
---@field fields? any what the viewer fills in
---@field back? table the query of the page to show next; by default, this one

--- A button that changes something; nothing for a viewer who may not.
---@param visit jobq.Visit
---@param button jobq.Button
function parts.button(visit, button)
  if not visit.token then
    return false
  end
  local to = http.link(http.amend(button.target, { back = http.link(http.amend(button.back or visit.query)) }))
  return h(
    FORM,
    button.action,
    to,
    button.question,
    visit.token,
    core.token(),
    button.fields,
    button.action,
    button.label
  )
end

---@param title any
---@param controls? any
function parts.heading(title, controls)
  return h('<div class="heading" id="heading"><h1>%s</h1><div class="controls">%s</div></div>', title, controls)
end

---@param id string
---@param tabs {query: table, label: any, current: boolean}[]
function parts.tabs(id, tabs)
  local links = {}
  for i, tab in ipairs(tabs) do
    links[i] =
      h('<a href="%s" aria-current="%s">%s</a>', http.link(tab.query), tab.current and "page" or "false", tab.label)
  end
  return h('<nav class="tabs" id="%s">%s</nav>', id, links)
end

--- A column's width comes from its kind and never from its content, so that no value squeezes or moves another.
---@alias jobq.Column {[1]: string, [2]?: "number"|"time"|"short"|"wide"|"trend"|"buttons"}

---@param columns jobq.Column[]
---@param rows {key: string, [integer]: any}[] cells may be nil
---@param if_empty any
function parts.table(columns, rows, if_empty)
  if not rows[1] then
    return parts.empty(if_empty)
  end
  local head, body = {}, {}
  for i, column in ipairs(columns) do
    head[i] = h('<th class="%s">%s</th>', column[2], column[1])
  end
  for r, row in ipairs(rows) do
    local cells = {}
    for i, column in ipairs(columns) do
      cells[i] = h('<td class="%s" data-label="%s">%s</td>', column[2], column[1], row[i])
    end
    body[r] = h('<tr data-key="%s">%s</tr>', row.key, cells)
  end
  return h('<div class="card list"><table><thead><tr>%s</tr></thead><tbody>%s</tbody></table></div>', head, body)
end

---@param facts any[][] labels and values; one with no value is left out
function parts.facts(facts)
  local items = {}
  for i, fact in ipairs(facts) do
    items[i] = fact[2] and h('<div data-key="%s"><dt>%s</dt><dd>%s</dd></div>', fact[1], fact[1], fact[2]) or false
  end
  return h('<dl class="card facts">%s</dl>', items)
end

---@param id string
---@param content any
function parts.section(id, content)
  return h('<section id="%s">%s</section>', id, content)
end

--- Names the queues that a page could not read, so that it is not taken for complete.
---@param failures {queue: string, message: string}[]
function parts.unread(failures)
  local first = failures[1]
  local template = '<p class="warning" id="unread">%s could not be read. %s: %s</p>'
  return first and h(template, text.counted(#failures, "queue"), first.queue, first.message) or false
end

return parts
