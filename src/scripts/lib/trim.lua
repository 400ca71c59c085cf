-- Applies a worker's report to its claims. A report can come twice, so only a job without a verdict takes a mark.
local lease = require("lib.lease")
local q = require("lib.queue")
local keys = q.keys

local trim = {}

local FEW = 16 -- a batch with large jobs has few, and only those are worth freeing in the background

---@class jobq.script.Report
---@field number number
---@field marks string see lib/outcome.lua; also "." unstarted, ">" running and "-" known to be settled
---@field notes table<integer, string>

--- Reads, for each claim: its number, its marks, each note's position and text, and a 0.
---@param at integer the first of those in ARGV
---@return jobq.script.Report[]
function trim.parse(at)
  local reports = {}
  while ARGV[at] do
    local report = { number = tonumber(ARGV[at]), marks = ARGV[at + 1], notes = {} }
    at = at + 2
    while ARGV[at] ~= "0" do
      report.notes[tonumber(ARGV[at])] = ARGV[at + 1]
      at = at + 2
    end
    reports[#reports + 1], at = report, at + 1
  end
  return reports
end

--- The recipe's trim: jobs that are done, and that nothing else refers to.
---@param ids string[]
---@param claim jobq.script.Claim
local function remove_done(ids, claim)
  local details, prefix = { unpack(ids) }, keys.details
  for i = 1, #ids do
    details[i] = prefix .. ids[i]
  end
  if not claim.unindexed then
    redis.call("HDEL", keys.running, unpack(ids))
  end
  redis.call(#ids > FEW and "DEL" or "UNLINK", unpack(details))
  q.count("done", #ids)
end

---@param id string
---@param present table<string, boolean>
---@return any
local function is_entangled(id, present)
  return q.mixed
    or present.followups and redis.call("ZSCORE", keys.followups, id)
    or present.cancelling and redis.call("SISMEMBER", keys.cancelling, id) == 1
end

---@param held jobq.script.Lease
---@param claim jobq.script.Claim
---@param report jobq.script.Report
---@param present table<string, boolean>
---@param back string[] collects the ids to hand back
local function apply(held, claim, report, present, back)
  local marks, size = report.marks, #claim.verdicts
  if not marks:find("%l") or not claim.verdicts:find(lease.OPEN, 1, true) then
    return
  end
  local ids = lease.ids(held, claim)
  local simple = not (q.mixed or present.followups or present.cancelling)
  if simple and marks == ("d"):rep(size) and claim.verdicts == lease.OPEN:rep(size) then
    remove_done(ids, claim)
    claim.verdicts = marks
    return
  end

  local verdicts, done = {}, {}
  for i = 1, size do
    local id, mark, verdict = ids[i], marks:sub(i, i), claim.verdicts:sub(i, i)
    if verdict ~= lease.OPEN or not mark:find("%l") then
      verdicts[i] = verdict
    elseif mark == "b" then
      back[#back + 1], verdicts[i] = id, mark
    elseif mark == "d" and not is_entangled(id, present) then
      done[#done + 1], verdicts[i] = id, mark
    else
      verdicts[i] = require("lib.outcome").settle(id, mark, report.notes[i])
    end
  end
  if #done > 0 then
    remove_done(done, claim)
  end
  claim.verdicts = table.concat(verdicts)
end

--- The verdicts, with "?" for a running job that has been cancelled.
---@param held jobq.script.Lease
---@param claim jobq.script.Claim
---@param report jobq.script.Report
---@param present table<string, boolean>
---@return string
local function answer(held, claim, report, present)
  local verdicts, running = claim.verdicts, present.cancelling and report.marks:find(">", 1, true)
  if running and redis.call("SISMEMBER", keys.cancelling, lease.ids(held, claim)[running]) == 1 then
    return verdicts:sub(1, running - 1) .. "?" .. verdicts:sub(running + 1)
  end
  return verdicts
end

--- Puts jobs back at the front of the line, in their order.
---@param ids string[]
---@param mark string
---@param note? string
function trim.put_back(ids, mark, note)
  for i = #ids, 1, -1 do
    require("lib.outcome").settle(ids[i], mark, note)
  end
end

--- A claim up to `accounted` that is not reported is one that the worker is through with, or never heard of.
---@param held jobq.script.Lease
---@param reports jobq.script.Report[]
---@param accounted number
---@param present table<string, boolean>
---@return string[] answers the verdicts for each report, or "" where the lease on it was lost
function trim.run(held, reports, accounted, present)
  local answers, back, reported = {}, {}, {}
  for i, report in ipairs(reports) do
    local claim = lease.find(held, report.number)
    if claim then
      apply(held, claim, report, present, back)
      reported[claim] = true
    end
    answers[i] = claim and answer(held, claim, report, present) or ""
  end
  local kept, dropped = {}, {}
  for _, claim in ipairs(held.claims) do
    table.insert((reported[claim] or claim.number > accounted) and kept or dropped, claim)
  end
  held.claims, held.high = kept, math.max(held.high, accounted)
  trim.put_back(lease.open_ids(held, dropped), "b")
  for _, claim in ipairs(dropped) do
    lease.drop(held, claim)
  end
  trim.put_back(back, "b")
  return answers
end

return trim
