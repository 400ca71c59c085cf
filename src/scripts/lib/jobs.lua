-- One copy of a job: where its hash is, and its reserved fields.
local clock = require("lib.clock")
local header = require("lib.header")
local partition = require("lib.partition")
local keys = partition.keys

local jobs = {}

---@class jobq.script.Job
---@field id string
---@field key string
---@field header jobq.script.Header
---@field failures number
---@field stamp? string the enqueue time
---@field run_at? number
---@field expires? number
---@field deadline? number
---@field group? string
---@field rank? string
---@field is_new? boolean it has just been created, and has got its rank then
---@field solo? string|boolean
---@field watched? string|boolean
---@field state? string of a dead or finished copy
---@field ended? number
---@field memory? string the token of what it remembers; see lib/workflow/memory.lua
---@field restored? table the reserved fields that an imported job had
---@field raw? boolean it has no header: a foreign job not adopted yet, or a damaged one
---@field elsewhere? boolean it belongs to another queue, in the plain layout
---@field broken? boolean the key is not a hash

---@param text string|false
---@return number?
local function whole(text)
  return text and #text <= 16 and text:find("^%d+$") and tonumber(text) or nil
end

--- Returns the header that a foreign job has in this queue.
---@param kib? number
---@return string
function jobs.foreign_header(kib)
  return header.foreign(partition.name, partition.foreign and partition.settings.foreign_options or nil, kib)
end

---@param id string
---@param key string
---@return jobq.script.Job?
function jobs.read(id, key)
  -- stylua: ignore
  local f = redis.pcall("HMGET", key, "jobq:job", "jobq:at", "jobq:failures", "jobq:run_at", "jobq:expires",
    "jobq:rank", "jobq:solo", "jobq:watched", "jobq:state", "jobq:ended", "jobq:queue", "jobq:memory")
  if not f[1] and not f.err and redis.call("EXISTS", key) == 0 then
    return nil
  end
  local h = header.parse(f[1] or jobs.foreign_header())
  local stamp = f[2] and whole(f[2]) and f[2] or not f[2] and h.stamp or nil
  local run_at, failures = f[4] and whole(f[4]) or nil, f[3] and whole(f[3]) or 0
  -- Most copies have none of the other fields, and a small table is much cheaper to make.
  local job =
    { id = id, key = key, header = h, stamp = stamp, failures = failures, run_at = run_at, rank = f[6] or nil }
  if h.grouped and partition.group_keys then
    job.group = redis.call("HGET", key, "jobq:group") or nil
  end
  if not f[1] or h.deadline or f[5] or f[7] or f[8] or f[9] or f[10] or f[11] or f[12] then
    job.expires, job.solo, job.watched = whole(f[5]), f[7], f[8]
    job.deadline = h.deadline and f[1] and whole(redis.call("HGET", key, "jobq:deadline")) or nil
    job.state, job.ended, job.elsewhere = f[9] or nil, whole(f[10]), f[11] and f[11] ~= partition.name
    job.memory = partition.workflow_keys and f[12] or nil
    job.raw, job.broken = not f[1], f.err ~= nil
  end
  return job
end

--- Returns the copy that is waiting, delayed, blocked or running.
---@param id string
---@return jobq.script.Job?
function jobs.live(id)
  return partition.has_adopted and jobs.read(id, keys.adopted .. id) or jobs.read(id, keys.details .. id)
end

--- Returns from when on a live copy may start. A foreign job carries no time.
---@param job jobq.script.Job?
---@return number?
function jobs.ready_at(job)
  return job and (job.run_at or tonumber(job.stamp or "")) or nil
end

--- Makes sure that a copy can be written to, and leaves out another queue's.
---@param job jobq.script.Job?
---@return jobq.script.Job?
function jobs.own(job)
  if job and job.broken then
    local found = redis.call("TYPE", job.key).ok
    redis.call("UNLINK", job.key)
    redis.call("HSET", job.key, "jobq:error", "damaged details: the key held a " .. found .. ", not a hash")
  end
  return job and not job.elsewhere and job or nil
end

local names, set, removed = {}, {}, {} -- jobs.set uses these again for each job of a batch.

--- Sets reserved fields, here and in Redis. `false` removes one.
---@param job jobq.script.Job
---@param fields table<string, string|number|boolean|nil>
function jobs.set(job, fields)
  local set_count, removed_count = 0, 0
  for field, value in pairs(fields) do
    local name = names[field] or ("jobq:" .. field)
    names[field] = name
    if value then
      job[field], set[set_count + 1], set_count = value, name, set_count + 2
      set[set_count] = type(value) == "number" and clock.digits(value) or value
    else
      removed[removed_count + 1], removed_count = name, removed_count + 1
      if job[field] then
        job[field] = nil
      end
    end
  end
  if removed_count > 0 and job.raw then -- A hash with no field would vanish.
    set[set_count + 1], set[set_count + 2], set_count = "jobq:at", job.stamp or clock.stamp, set_count + 2
  end
  if set_count > 0 then
    redis.call("HSET", job.key, unpack(set, 1, set_count))
  end
  if removed_count > 0 then
    redis.call("HDEL", job.key, unpack(removed, 1, removed_count))
  end
end

---@param job jobq.script.Job
---@param key string
function jobs.move(job, key)
  redis.call("RENAME", job.key, key)
  job.key = key
end

--- Makes a follow-up or a dead copy the live one.
---@param job jobq.script.Job
function jobs.make_live(job)
  jobs.move(job, (job.header.tags == header.FOREIGN and not job.raw and keys.adopted or keys.details) .. job.id)
end

---@param field string
---@return boolean
function jobs.is_argument(field)
  return field:sub(1, 5) ~= "jobq:" or field:sub(1, 9) == "jobq:arg:"
end

--- Tells whether a field comes from the enqueue call, beside the header.
---@param field string
---@return boolean
function jobs.is_given(field)
  return jobs.is_argument(field) or field == "jobq:meta" or field == "jobq:group"
end

--- Reads a job's arguments now, and gives a function that tells whether a job has equal ones. 1 and 1.0 are equal.
---@param job jobq.script.Job
---@return fun(other: jobq.script.Job): boolean
function jobs.comparer(job)
  local function read(copy)
    local fields, arguments, count = redis.call("HGETALL", copy.key), {}, 0
    for i = 1, #fields, 2 do
      if jobs.is_argument(fields[i]) then
        arguments[fields[i]], count = fields[i + 1], count + 1
      end
    end
    return arguments, count .. copy.header.tags:gsub("f", "i")
  end
  local left, left_types = read(job)
  return function(other)
    local right, right_types = read(other)
    for field, value in pairs(left) do
      if right[field] ~= value then
        return false
      end
    end
    return left_types == right_types
  end
end

return jobs
