-- The pieces that pages are made of. page.js replaces each element that has `data-live` with its newer self.
local h = require("jobq.web.html").format
local link = require("jobq.web.http").link
local text = require("jobq.web.text")

local parts = {}

---@param query table
---@param label any
function parts.link(query, label)
  return h('<a href="%s">%s</a>', link(query), label)
end

---@param queue string
function parts.queue_link(queue)
  return parts.link({ queue = queue }, queue)
end

---@param queue string
---@param id string
function parts.job_link(queue, id)
  return h('<a class="id" href="%s">%s</a>', link({ queue = queue, id = id }), text.clip(id, 64))
end

---@param label string
---@param tone? string a state's name
function parts.badge(label, tone)
  return h('<span class="badge %s">%s</span>', tone or label, label)
end

---@param at? number
function parts.time(at)
  if not at then
    return nil
  end
  local ahead = at - ngx.now()
  local words = math.abs(ahead) < 1 and "now"
    or (ahead > 0 and "in %s" or "%s ago"):format(text.duration(math.abs(ahead)))
  return h('<time title="%s">%s</time>', os.date("!%Y-%m-%d %H:%M:%S UTC", math.floor(at)), words)
end

---@param value any
function parts.snippet(value)
  return h("<code>%s</code>", text.clip(text.value(value, 200), 90))
end

---@param message? string
function parts.error(message)
  return message and h('<code class="error">%s</code>', text.clip(message, 200))
end

--- A button that changes something; nothing where the dashboard is read-only.
---@param visit jobq.Visit
---@param action string
---@param target table
---@param label string
---@param question? string asked first
function parts.button(visit, action, target, label, question)
  local form = '<form method="post" action="%s" data-confirm="%s"><input type="hidden" name="token" value="%s">'
    .. '<button name="action" value="%s">%s</button></form>'
  return visit.token and h(form, link(target), question, visit.token, action, label) or false
end

---@param title any
---@param controls? any
function parts.heading(title, controls)
  return h(
    '<div class="heading" id="heading" data-live><h1>%s</h1><div class="controls">%s</div></div>',
    title,
    controls
  )
end

---@param columns string[] a heading that starts with # is that of numbers
---@param rows any[][] cells may be nil
---@param if_empty string
function parts.table(columns, rows, if_empty)
  if not rows[1] then
    return h('<p class="card empty">%s</p>', if_empty)
  end
  local head, body = {}, {}
  for i, column in ipairs(columns) do
    local class, label = column:find("^#") and "number", column:gsub("^#", "")
    head[i] = h('<th class="%s">%s</th>', class, label)
    for r, row in ipairs(rows) do
      body[r] = body[r] or {}
      body[r][i] = h('<td class="%s" data-label="%s">%s</td>', class, label, row[i])
    end
  end
  for r, cells in ipairs(body) do
    body[r] = h("<tr>%s</tr>", cells)
  end
  return h('<div class="card"><table><thead><tr>%s</tr></thead><tbody>%s</tbody></table></div>', head, body)
end

---@param facts any[][] labels and values; one with no value is left out
function parts.facts(facts)
  local items = {}
  for i, fact in ipairs(facts) do
    items[i] = fact[2] and h("<div><dt>%s</dt><dd>%s</dd></div>", fact[1], fact[2]) or false
  end
  return h('<dl class="card facts">%s</dl>', items)
end

---@param id string
---@param content any
function parts.live(id, content)
  return h('<section id="%s" data-live>%s</section>', id, content)
end

local TILES = [[
<div class="tiles" id="tiles" data-live data-scope="%s" data-at="%s" data-waiting="%s" data-delayed="%s"
  data-running="%s" data-queued="%s" data-done="%s" data-failed="%s">%s</div>
<div class="charts">
  <figure class="card" data-chart="throughput"><figcaption><b>Jobs per second</b></figcaption></figure>
  <figure class="card" data-chart="depth"><figcaption><b>Depth</b></figcaption></figure>
</div>]]

--- Headline figures, and the charts that page.js draws from them.
---@param scope string whose history they belong to
---@param stats table
function parts.figures(scope, stats)
  local tiles, totals = {}, stats.totals
  local function tile(tone, label, value)
    tiles[#tiles + 1] = h('<div class="card tile %s"><span>%s</span><b>%s</b></div>', tone, label, value)
  end
  tile("waiting", "Waiting", text.count(stats.waiting))
  tile("", "Oldest", stats.waiting > 0 and text.duration(stats.oldest_age) or "–")
  tile("running", "Running", text.count(stats.running))
  tile("delayed", "Delayed", text.count(stats.delayed))
  tile("done", "Done", text.count(totals.done))
  tile("dead", "Dead", text.count(stats.dead))
  local failed = totals.retried + totals.died
  return h(
    TILES,
    scope,
    ngx.now(),
    stats.waiting,
    stats.delayed,
    stats.running,
    totals.queued,
    totals.done,
    failed,
    tiles
  )
end

--- What somebody on call should notice about a queue.
---@param stats table
function parts.health(stats)
  return stats.paused and parts.badge("paused", "delayed")
    or stats.workers == 0 and stats.waiting > 0 and parts.badge("no worker", "dead")
end

return parts
