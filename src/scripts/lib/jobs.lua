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
---@field solo? string|boolean
---@field watched? string|boolean
---@field state? string of a dead or finished copy
---@field ended? number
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
    "jobq:rank", "jobq:solo", "jobq:watched", "jobq:state", "jobq:ended", "jobq:queue")
  if not f[1] and not f.err and redis.call("EXISTS", key) == 0 then
    return nil
  end
  local h = header.parse(f[1] or jobs.foreign_header())
  local stamp = f[2] or h.stamp
  return {
    id = id,
    key = key,
    header = h,
    stamp = whole(stamp) and stamp,
    failures = whole(f[3]) or 0,
    run_at = whole(f[4]),
    expires = whole(f[5]),
    deadline = h.deadline and f[1] and whole(redis.call("HGET", key, "jobq:deadline")) or nil,
    group = h.grouped and partition.group_keys and redis.call("HGET", key, "jobq:group") or nil,
    rank = f[6] or nil,
    solo = f[7],
    watched = f[8],
    state = f[9] or nil,
    ended = whole(f[10]),
    elsewhere = f[11] and f[11] ~= partition.name,
    raw = not f[1],
    broken = f.err ~= nil,
  }
end

--- Returns the copy that is waiting, delayed or running.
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

--- Sets reserved fields, here and in Redis. `false` removes one.
---@param job jobq.script.Job
---@param fields table<string, string|number|boolean|nil>
function jobs.set(job, fields)
  local set, removed = {}, {}
  for field, value in pairs(fields) do
    job[field] = value or nil
    if value then
      set[#set + 1] = "jobq:" .. field
      set[#set + 1] = type(value) == "number" and clock.digits(value) or value
    else
      removed[#removed + 1] = "jobq:" .. field
    end
  end
  if #set > 0 then
    redis.call("HSET", job.key, unpack(set))
  end
  if #removed > 0 then
    redis.call("HSET", job.key, "jobq:at", job.stamp or clock.stamp) -- A hash with no field would vanish.
    redis.call("HDEL", job.key, unpack(removed))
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
