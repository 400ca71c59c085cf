-- Applies a worker's report to its claims. A report can arrive twice, so only a job with no result takes an outcome.
local finish = require("lib.finish")
local lease = require("lib.lease")
local partition = require("lib.partition")
local protocol = require("jobq.storage.protocol")
local OUTCOME, OPEN = protocol.OUTCOME, protocol.RESULT.open

--- What a worker says of one claim: its number, a letter for each job, and notes by position. See src/worker/report.c.
---@alias jobq.script.Report [number, string, table<integer, string>]

--- The runs that a step ends, as lib/finish.lua takes them, and the claims that they belong to.
local ids, outcomes, notes, changed = {}, {}, {}, {}

--- Collects the outcomes of a claim that are new.
---@param held jobq.script.Lease
---@param claim jobq.script.Claim
---@param letters string
---@param claim_notes table<integer, string>
---@return number unstarted how many are handed back unstarted
local function collect(held, claim, letters, claim_notes)
  if not (letters:find("%l") and claim.verdicts:find(OPEN, 1, true)) then
    return 0
  end
  local claim_ids, results, count, unstarted = lease.ids(held, claim), { claim.verdicts:byte(1, -1) }, #ids, 0
  local positions, open = {}, OPEN:byte()
  changed[#changed + 1] = { claim = claim, results = results, positions = positions, before = count }
  for position, outcome in letters:gmatch("()(%l)") do
    if results[position] == open then
      count, positions[#positions + 1] = count + 1, position
      ids[count], outcomes[count], notes[count] = claim_ids[position], outcome, claim_notes[position]
      unstarted = unstarted + (outcome == OUTCOME.unstarted and 1 or 0)
    end
  end
  if unstarted > 0 and claim.start_by then
    require("lib.limits").refund_rate(unstarted, claim.start_by)
  end
  return unstarted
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

  local letters, bytes = finish.runs(ids, outcomes, notes), {}
  for _, change in ipairs(changed) do
    for i, position in ipairs(change.positions) do
      local letter = letters[change.before + i]
      bytes[letter] = bytes[letter] or letter:byte()
      change.results[position] = bytes[letter]
    end
    change.claim.verdicts = string.char(unpack(change.results))
  end
  local cancelled = partition.present.cancelling and find_cancelled(held) or {}
  for _, claim in ipairs(kept) do
    local text = claim.verdicts
    for _, position in ipairs(cancelled[claim.number] or {}) do
      text = text:sub(1, position - 1) .. protocol.RESULT.cancelling .. text:sub(position + 1)
    end
    results[claim.number] = text
  end
  return results, unstarted
end
