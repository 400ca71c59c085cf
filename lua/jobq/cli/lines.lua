-- Jobs as JSON Lines on standard input. Every line is checked before any is sent.
local actions = require("jobq.inspect.actions")
local core = require("jobq.core")
local dry_run = require("jobq.cli.dry_run")
local each_line = require("jobq.cli.input")
local exit = require("jobq.cli.exit")
local job_options = require("jobq.util.job_options")
local json = require("jobq.util.json")
local output = require("jobq.cli.output")

local lines = {}

local JOB_KEYS = { name = true, args = true, opts = true }

---@param value any
---@return boolean
local function is_object(value)
  return type(value) == "table" and not json.is_array(value)
end

---@param text string
---@return table? object
---@return string? problem
function lines.decode_object(text)
  local value, problem = json.decode(text)
  if problem then
    return nil, "not JSON: " .. problem
  elseif not is_object(value) then
    return nil, "not a JSON object"
  end
  return value
end

--- A line that holds a whole job. A null counts as absent.
---@param object table
---@return table? job
---@return string? problem
local function whole_job(object)
  for key, value in pairs(object) do
    if not JOB_KEYS[key] then
      return nil,
        ('unknown key "%s": a line has "name", "args" and "opts", unless the command names the job'):format(key)
    elseif value == core.null then
      object[key] = nil
    elseif key ~= "name" and not is_object(value) and not (type(value) == "table" and next(value) == nil) then
      return nil, ('"%s" must be an object'):format(key)
    end
  end
  if type(object.name) ~= "string" then
    return nil, '"name" must be a string'
  end
  for option, value in pairs(object.opts or {}) do
    if value == core.null then
      object.opts[option] = nil
    else
      object.opts[option] = job_options.read_endless(option, value)
    end
  end
  return { object.name, object.args, object.opts }
end

---@param queue any
---@param name? string
---@param line string
---@return table? job
---@return string? problem
local function read_job(queue, name, line)
  local job, problem = lines.decode_object(line)
  if job and name then
    job = { name, job }
  elseif job then
    job, problem = whole_job(job)
  end
  if not job then
    return nil, problem
  end
  problem = actions.check_job(queue, job)
  if problem then
    return nil, (problem:gsub("math%.huge", '"forever"'))
  end
  return job
end

---@param queue any
---@param name? string
---@return table[] jobs
---@return integer[] numbers of their lines
local function read_all(queue, name)
  local jobs, numbers = {}, {}
  local bad = each_line(io.stdin, function(line, number)
    local job, problem = read_job(queue, name, line)
    if job then
      jobs[#jobs + 1] = job
      numbers[#jobs] = number
    end
    return problem
  end)
  if bad > 0 then
    exit.misuse("%s, so nothing was enqueued; each line must be one JSON object", output.count(bad, "bad line"))
  end
  return jobs, numbers
end

--- The lines whose job has a status, as in "3, 7-12".
---@param numbers integer[]
---@param statuses (string|false)[]
---@param wanted string|false
---@return string
local function ranges(numbers, statuses, wanted)
  local parts, first = {}, nil
  for i, number in ipairs(numbers) do
    first = statuses[i] == wanted and (first or number) or nil
    if first and statuses[i + 1] ~= wanted then
      parts[#parts + 1] = first == number and tostring(number) or first .. "-" .. number
    end
  end
  return table.concat(parts, ", ")
end

---@param queue any its defaults are the command's job options
---@param name? string of every job, if the lines hold only arguments
---@param args table the command's
---@return integer? status
function lines.enqueue(queue, name, args)
  local as_json, jobs, numbers = args.json, read_all(queue, name)
  if args.dry_run then
    return dry_run.report(args, "enqueue", { count = #jobs, is_bound = true })
  end
  local ids, statuses, code, all_ids, all_statuses = queue:enqueue_many(jobs)
  local message = code and statuses
  ids, statuses = exit.unless(ids or all_ids, all_statuses or statuses, code)
  local counts = { queued = 0, duplicate = 0, replaced = 0 }
  local results = {}
  for i, id in ipairs(ids) do
    local status = statuses[i] or "not_stored"
    counts[status] = (counts[status] or 0) + 1
    results[i] = as_json and json.encode({ line = numbers[i], id = id, status = status }) .. "\n" or nil
  end
  local summary = ("%d queued, %d duplicate, %d replaced\n"):format(counts.queued, counts.duplicate, counts.replaced)
  output.write(as_json and table.concat(results) or summary)
  if not code then
    return exit.OK
  end
  output.note("%s", (message:gsub("^job (%d+):", function(index)
    return ("line %d:"):format(numbers[tonumber(index)])
  end)))
  if counts.unknown then
    output.note("lines that may have been stored: %s", ranges(numbers, statuses, "unknown"))
  end
  if counts.not_stored then
    output.note("lines not stored: %s", ranges(numbers, statuses, false))
  end
  return exit.FAILURE
end

return lines
