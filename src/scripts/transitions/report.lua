-- Applies a worker's report to its claims. A report can arrive twice, so only a job with no result takes an outcome.
local finish = require("transitions.finish")
local lease = require("store.lease")
local letters = require("jobq.protocol.letters")
local limits = require("store.limits")
local running = require("store.running")
local values = require("store.values")

local report = {}

local OUTCOME, OPEN = letters.OUTCOME, letters.RESULT.open
local OPEN_BYTE = OPEN:byte()
local SETBACK = "[^%A" .. OUTCOME.done .. OUTCOME.done_with_record .. OUTCOME.done_with_ties .. "]"

-- Where a report has its values; src/worker/report.c writes it. From CLAIMS on it has three for each claim, newest
-- first: its number, a letter for each job, and notes by position or false.
local NUMBER = values.FIRST -- This is the number of the claim that the sync asks for.
local ACCOUNTED = NUMBER + 1
local TIMINGS, CLAIMS = ACCOUNTED + 1, ACCOUNTED + 2

--- Runs that a sync ends, with their place in a claim.
---@class jobq.script.ReportedRuns: jobq.script.Runs
---@field claim jobq.script.Claim
---@field first integer

--- Collects the outcomes of a claim that are new. Neighbours with the same outcome make one batch.
---@param batches jobq.script.ReportedRuns[]? those so far
---@param held jobq.script.Lease
---@param claim jobq.script.Claim
---@param outcomes string
---@param notes table<integer, string>|false
---@return jobq.script.ReportedRuns[]?
local function collect(batches, held, claim, outcomes, notes)
  local results, size, ids = claim.verdicts, #outcomes, nil
  local first, _, outcome = outcomes:find("(%l)")
  while first do
    local is_open, last = results:byte(first) == OPEN_BYTE, first
    if first < size then
      local _, last_outcome = outcomes:find("^" .. outcome .. "+", first)
      local _, last_alike = results:find(is_open and "^%" .. OPEN .. "+" or "^[^" .. OPEN .. "]+", first)
      last = math.min(last_outcome or first, last_alike or first)
    end
    if is_open then
      ids = ids or lease.ids(held, claim)
      local runs = {
        ids = last - first + 1 == size and ids or { unpack(ids, first, last) },
        outcome = outcome,
        notes = notes and { unpack(notes, first, last) },
        claim = claim,
        first = first,
      }
      if batches then
        batches[#batches + 1] = runs
      else
        batches = { runs }
      end
    end
    if last == size then
      break
    end
    first, _, outcome = outcomes:find("(%l)", last + 1)
  end
  return batches
end

---@param text string
---@param first integer
---@param part string
---@return string
local function overwrite(text, first, part)
  if #part == #text then
    return part
  end
  return text:sub(1, first - 1) .. part .. text:sub(first + #part)
end

--- Returns, by claim number, the ids of a worker's jobs that were cancelled.
---@param call jobq.script.Call
---@param held jobq.script.Lease
---@param key string the set of all such ids
---@return table<number, table<string, true>>
local function find_cancelled(call, held, key)
  local cancelled = {}
  for _, id in ipairs(redis.call("SMEMBERS", key)) do
    local worker, number = lease.parse_holder(running.holder(call, id) or "")
    if number and worker == held.worker then
      cancelled[number] = cancelled[number] or {}
      cancelled[number][id] = true
    end
  end
  return cancelled
end

--- Returns a claim's results, in which the open jobs that were cancelled are marked.
---@param held jobq.script.Lease
---@param claim jobq.script.Claim
---@param is_cancelled table<string, true> by id
---@return string
local function mark_cancelled(held, claim, is_cancelled)
  local results = claim.verdicts
  for position, id in ipairs(lease.ids(held, claim)) do
    if is_cancelled[id] and results:byte(position) == OPEN_BYTE then
      results = overwrite(results, position, letters.RESULT.cancelling)
    end
  end
  return results
end

--- Ends the runs, and notes their results in their claims.
---@param call jobq.script.Call
---@param batches jobq.script.ReportedRuns[]
---@param worker string
---@return number unstarted how many were handed back unstarted
local function end_runs(call, batches, worker)
  local unstarted = 0
  for i = 1, #batches do
    local runs = batches[i]
    if runs.outcome == OUTCOME.unstarted then
      unstarted = unstarted + #runs.ids
      if runs.claim.start_by then
        limits.refund_rates(call, runs.ids, runs.claim.start_by)
      end
    end
  end
  finish.runs(call, batches, worker)
  for i = 1, #batches do
    local runs = batches[i]
    runs.claim.verdicts = overwrite(runs.claim.verdicts, runs.first, runs.results --[[@as string]])
  end
  return unstarted
end

---@param packed string
---@return any[] said
---@return boolean has_setbacks whether it has an outcome that is no success
---@return table<string, number>|false timings the increments of the histograms
---@return number number of the claim that the sync asks for
function report.read(packed)
  local said, has_setbacks = values.unpack(packed), false
  for at = CLAIMS, #said, 3 do
    has_setbacks = has_setbacks or said[at + 1]:find(SETBACK) ~= nil
  end
  return said, has_setbacks, said[TIMINGS], said[NUMBER]
end

--- Collects the runs that a report ends. A claim with a number up to ACCOUNTED that is not reported is one that the
--- worker has finished with, or whose reply it never got. Its open jobs are handed back, and it is dropped.
---@param held jobq.script.Lease
---@param said any[]
---@return jobq.script.ReportedRuns[]?
local function find_ended_runs(held, said)
  local claims, batches, kept, at = held.claims, nil, 0, #said - 2
  for i = 1, #claims do
    local claim = claims[i]
    local number = claim.number
    while at >= CLAIMS and said[at] < number do
      at = at - 3
    end
    local is_reported = at >= CLAIMS and said[at] == number
    claims[i] = nil
    if is_reported then
      batches = collect(batches, held, claim, said[at + 1], said[at + 2])
    end
    if is_reported or number > said[ACCOUNTED] then
      kept = kept + 1
      claims[kept] = claim
    else
      if claim.verdicts:find(OPEN, 1, true) then
        batches = collect(batches, held, claim, OUTCOME.unstarted:rep(#claim.verdicts), false)
      end
      lease.drop(held, claim)
    end
  end
  return batches
end

---@param call jobq.script.Call
---@param held jobq.script.Lease
---@param said any[] from report.read
---@return number unstarted how many jobs were handed back unstarted
function report.apply(call, held, said)
  local batches = find_ended_runs(held, said)
  if said[ACCOUNTED] > held.high then
    held.high = said[ACCOUNTED]
  end
  if not batches then
    return 0
  end
  local unstarted = end_runs(call, batches, held.worker)
  if call.hooks.reported then
    lease.write(held) -- If the hook fails on a damaged key, the repeat of this report must not count again.
    call:notify("reported")
  end
  return unstarted
end

--- Packs the reported claims with their results in place of their outcomes. A claim that has lost its lease gets "".
---@param call jobq.script.Call
---@param held jobq.script.Lease
---@param said any[]
---@return string packed
---@return integer count of its values
function report.answer(call, held, said)
  local key, claims, last = call.optional.cancelling, held.claims, #said
  local cancelled, i = key and find_cancelled(call, held, key), #claims
  for at = CLAIMS, last, 3 do
    local number, results = said[at], ""
    while i > 0 and claims[i].number > number do
      i = i - 1
    end
    if i > 0 and claims[i].number == number then
      local is_cancelled = cancelled and cancelled[number]
      results = is_cancelled and mark_cancelled(held, claims[i], is_cancelled) or claims[i].verdicts
    end
    said[at + 1], said[at + 2] = results, false
  end
  return values.pack(said, CLAIMS, last), last - CLAIMS + 1
end

return report
