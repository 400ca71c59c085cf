-- A queue's figures, summed over its partitions.
local record = require("jobq.queue.record")

local stats = { methods = {} }

stats.TOTALS =
  { "queued", "duplicates", "done", "retried", "died", "expired", "cancelled", "superseded", "lost", "discarded" }

local MAX_NAMES = 100

-- Where the script's reply has each figure.
local COUNTS = { waiting = 1, delayed = 2, running = 3, dead = 4, blocked = 10 }
local OLDEST_AGE, WORKERS, META, TIMINGS, OF_FEATURES, OUTDATED, THROTTLED = 5, 6, 7, 8, 9, 11, 12

---@param sums table<string, number>
---@param name string
---@param count any
local function add(sums, name, count)
  sums[name] = (sums[name] or 0) + (tonumber(count) or 0)
end

--- q:stats with `paused_groups` and `held_groups` if there are any, and beside it the fields of the histograms.
---@param queue {_partitions: jobq.Partitions}
---@return table? figures
---@return table<string, number>|string? timings_or_message
---@return string? code
function stats.measure(queue)
  local replies, message, code = queue._partitions:each({ script = "stats" })
  if not replies then
    return nil, message, code
  end
  local figures = { paused = false, oldest_age = 0, workers = 0, groups = 0, totals = {} }
  local timings = {}
  for _, reply in ipairs(replies) do
    for name, position in pairs(COUNTS) do
      add(figures, name, reply[position])
    end
    for name, count in pairs(record.fields(reply[OF_FEATURES])) do
      add(figures, name, count)
    end
    figures.oldest_age = math.max(figures.oldest_age, reply[OLDEST_AGE] / 1e6)
    figures.workers = math.max(figures.workers, reply[WORKERS])
    local meta = record.fields(reply[META])
    if (meta.settings or ""):find("paused=") then
      figures.paused = true
    end
    for _, total in ipairs(stats.TOTALS) do
      add(figures.totals, total, meta[total])
    end
    add(figures.totals, "discarded", reply[OUTDATED])
    if reply[THROTTLED] > 0 then
      figures.throttled_until = math.max(figures.throttled_until or 0, reply[THROTTLED] / 1e6)
    end
    for field, count in pairs(record.fields(reply[TIMINGS])) do
      add(timings, field, count)
    end
  end
  return figures, timings
end

---@alias jobq.NameFigures {name: string, runs: integer, failures: integer, seconds: number}

--- The figures of a queue's first job names, by name. Each partition has its own first ones, so those of the earlier
--- partitions count.
---@param queue {_partitions: jobq.Partitions}
---@return jobq.NameFigures[]?
---@return string? message
---@return string? code
function stats.by_name(queue)
  local replies, message, code = queue._partitions:each({ script = "names" })
  if not replies then
    return nil, message, code
  end
  local found, by_name = {}, {}
  for _, reply in ipairs(replies) do
    local fields, names = record.fields(reply), {}
    for field in pairs(fields) do
      names[#names + 1] = field:match("^runs:(.*)")
    end
    table.sort(names)
    for _, name in ipairs(names) do
      if not by_name[name] and #found < MAX_NAMES then
        by_name[name] = { name = name }
        table.insert(found, by_name[name])
      end
      local sums = by_name[name] or {}
      add(sums, "runs", fields["runs:" .. name])
      add(sums, "failures", fields["failures:" .. name])
      add(sums, "seconds", (tonumber(fields["time:" .. name]) or 0) / 1e6)
    end
  end
  return found
end

--- Returns how many jobs run on a job's partition, and that partition's share of a limit.
---@param partitions jobq.Partitions
---@param job {id: string, group?: string}
---@param limit integer
---@return {running: integer, limit: integer}?
---@return string? message
---@return string? code
function stats.share_of(partitions, job, limit)
  local count, index = #partitions.list, (job.group and partitions:of_group(job.group) or partitions:of(job.id)).index
  local reply, message, code = partitions:call({ script = "stats", position = index + 1 })
  local share = math.floor(limit / count) + (index < limit % count and 1 or 0)
  return reply and { running = reply[COUNTS.running], limit = share }, message, code
end

---@param self {_partitions: jobq.Partitions}
function stats.methods.stats(self)
  local figures, message, code = stats.measure(self)
  if not figures then
    return nil, message, code
  end
  figures.paused_groups = nil
  figures.held_groups = nil
  return figures
end

return stats
