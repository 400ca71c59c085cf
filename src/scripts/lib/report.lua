-- Applies a worker's report to its claims. A report can arrive twice, so only a job with no result takes an outcome.
local lease = require("lib.lease")
local partition = require("lib.partition")
local protocol = require("jobq.protocol.letters")
local OUTCOME, OPEN = protocol.OUTCOME, protocol.RESULT.open

--- What a worker says of one claim: its number, a letter for each job, and notes by position. See src/worker/report.c.
---@alias jobq.script.Report [number, string, table<integer, string>]

--- The runs that the step ends, each batch with its place in a claim.
local batches = {} ---@type (jobq.script.Runs|{claim: jobq.script.Claim, first: integer})[]

--- Collects the outcomes of a claim that are new. Neighbours with the same outcome make one batch.
---@param held jobq.script.Lease
---@param claim jobq.script.Claim
---@param letters string
---@param notes table<integer, string>
---@return number unstarted how many are handed back unstarted
local function collect(held, claim, letters, notes)
  local ids, unstarted, first = nil, 0, letters:find("%l")
  while first do
    local outcome = letters:sub(first, first)
    local is_open = claim.verdicts:sub(first, first) == OPEN
    local _, last = letters:find("^" .. outcome .. "+", first)
    local _, last_alike = claim.verdicts:find(is_open and "^%" .. OPEN .. "+" or "^[^" .. OPEN .. "]+", first)
    last = math.min(last or first, last_alike or first)
    if is_open then
      ids = ids or lease.ids(held, claim)
      local batch = { ids = { unpack(ids, first, last) }, outcome = outcome, claim = claim, first = first }
      batches[#batches + 1], batch.notes = batch, next(notes) and { unpack(notes, first, last) }
      unstarted = unstarted + (outcome == OUTCOME.unstarted and #batch.ids or 0)
      if outcome == OUTCOME.unstarted and claim.start_by then
        require("lib.limits").refund_rates(batch.ids, claim.start_by)
      end
    end
    first = letters:find("%l", last + 1)
  end
  return unstarted
end

---@param text string
---@param first integer
---@param part string
---@return string
local function overwrite(text, first, part)
  return text:sub(1, first - 1) .. part .. text:sub(first + #part)
end

--- Returns the positions of the worker's jobs that were cancelled, by claim number.
---@param held jobq.script.Lease
---@return table<number, integer[]>
local function find_cancelled(held)
  local cancelled, numbers, found = {}, {}, {}
  for _, id in ipairs(redis.call("SMEMBERS", partition.keys.cancelling)) do
    local worker, number = lease.parse_holder(require("lib.running").holder(id) or "")
    cancelled[id], numbers[worker == held.worker and number or 0] = true, true
  end
  for _, claim in ipairs(held.claims) do
    for position, id in ipairs(numbers[claim.number] and lease.ids(held, claim) or {}) do
      if cancelled[id] and claim.verdicts:sub(position, position) == OPEN then
        found[claim.number] = found[claim.number] or {}
        table.insert(found[claim.number], position)
      end
    end
  end
  return found
end

--- A claim with a number up to `accounted` that is not reported is one that the worker has finished with, or whose
--- reply it never got. Its open jobs are handed back, and it is dropped.
---@param held jobq.script.Lease
---@param reports jobq.script.Report[]
---@param accounted number
---@return table<number, string> results by claim number; a claim that is not there has lost its lease
---@return number unstarted
return function(held, reports, accounted)
  local reported, kept, results, unstarted = {}, {}, {}, 0
  for _, report in ipairs(reports) do
    reported[report[1]] = report
  end
  for _, claim in ipairs(held.claims) do
    local report = reported[claim.number]
    if report then
      unstarted = unstarted + collect(held, claim, report[2], report[3])
    elseif claim.number <= accounted then
      unstarted = unstarted + collect(held, claim, OUTCOME.unstarted:rep(#claim.verdicts), {})
      lease.drop(held, claim)
    end
    kept[#kept + 1] = (report or claim.number > accounted) and claim or nil
  end
  held.claims, held.high = kept, math.max(held.high, accounted)

  for i, letters in ipairs(batches[1] and require("lib.finish").runs(batches) or {}) do
    local claim = batches[i].claim
    claim.verdicts = overwrite(claim.verdicts, batches[i].first, letters)
  end
  local cancelled = partition.present.cancelling and find_cancelled(held) or {}
  for _, claim in ipairs(kept) do
    local text = claim.verdicts
    for _, position in ipairs(cancelled[claim.number] or {}) do
      text = overwrite(text, position, protocol.RESULT.cancelling)
    end
    results[claim.number] = text
  end
  return results, unstarted
end
