-- Finds the job that keeps killing its worker, among the many that were in flight, without holding up the others.
-- A worker can often name that job as it dies; see src/worker/crash.h. This is for when it cannot, as after a SIGKILL.
--
-- A crash makes each of them a suspect. `jobq:suspects` is how many limited suspects may run in one worker with the
-- job, itself included; 0 means that it is not limited. Each further crash halves that number, and a job that has got
-- down to 1 is charged. A worker says when it starts and ends a limited suspect, so one that only waited is as before.
-- Any run that ends otherwise clears the suspicion. lua/jobq/worker/suspects.lua is the worker's side.
local suspicion = {}

-- What is known of a job's part in a crash. The first two may be followed by the number of jobs that were in flight,
-- and the third by the job's error.
suspicion.NOTE = { unknown = "?", running = "r", guilty = "g", innocent = "i" }

--- Returns a job's `suspects` after a crash, and whether it is charged an attempt.
---@param job jobq.script.Job
---@param note string
---@return number? suspects
---@return boolean is_charged
function suspicion.after_crash(job, note)
  local part, in_flight, before = note:sub(1, 1), tonumber(note:sub(2)) or 1, job.suspects
  if part == suspicion.NOTE.guilty or part == suspicion.NOTE.running and before == 1 then
    return 1, true
  elseif part == suspicion.NOTE.innocent then
    return before, false
  elseif not before then
    return 0, false
  elseif before == 0 then
    return math.ceil(in_flight / 2), false
  end
  return part == suspicion.NOTE.running and math.ceil(before / 2) or before, false
end

return suspicion
