-- One copy of a job: where its hash is, and its reserved fields.
local header = require("store.header")
local memo = require("store.memo")
local numbers = require("store.numbers")

local jobs = {}

local OWN_FIELDS, FIELDS_AT_SUCCESS = 13, 4
local NO_FIELDS = { names = {}, fields = {} }
local FRAMING = 16 -- A field and its value take about this many more bytes in a reply.

--- Features add their `fields`.
---@class jobq.script.Job
---@field id string
---@field key string
---@field header jobq.script.Header
---@field failures number
---@field stamp? string the enqueue time
---@field run_at? number
---@field expires? number
---@field deadline? number
---@field reason? string why it waits, once that has been set in this call
---@field rank? string
---@field suspects? number see transitions/suspicion.lua
---@field watched? string|boolean
---@field step? string the one that its run is in
---@field last_step? string the one in which a run has ended in this call
---@field worker? string|false the one that had that run, or false if that is unknown; nil if no run ends in this call
---@field history? string see store/story.lua
---@field state? string of a dead or finished copy
---@field ended? number
---@field raw? boolean its hash has no header
---@field elsewhere? boolean it belongs to another queue, in the plain layout
---@field broken? boolean its key is not a hash
---@field has_run? boolean a run of it ends in this call
---@field is_fresh? boolean it gets other arguments in this call
---@field consent? jobq.script.Consent
---@field restored? table the reserved fields that an imported job had

---@param text string|false|nil
---@return number?
local function whole(text)
  return text and #text <= 16 and text:find("^%d+$") and tonumber(text) or nil
end

--- Gives a job the fields that the features have asked for.
---@param job jobq.script.Job
---@param names string[]
---@param values (string|false)[]
---@param offset integer of their values
local function add_features_fields(job, names, values, offset)
  for i = 1, #names do
    if values[offset + i] then
      job[names[i]] = values[offset + i]
    end
  end
end

---@param call jobq.script.Call
---@param id string
---@param key string
---@return jobq.script.Job?
function jobs.read(call, id, key)
  local extra = call.hooks.job_fields or NO_FIELDS
  -- stylua: ignore
  local values = redis.pcall("HMGET", key, "jobq:job", "jobq:at", "jobq:failures", "jobq:run_at", "jobq:rank",
    "jobq:expires", "jobq:suspects", "jobq:watched", "jobq:state", "jobq:ended", "jobq:queue", "jobq:step",
    "jobq:history", unpack(extra.fields))
  local text, at, failures, run_at, rank, expires, suspects, watched, state, ended, queue, step, history =
    unpack(values, 1, OWN_FIELDS)
  if not text and not values.err and redis.call("EXISTS", key) == 0 then
    return nil
  end
  local parsed = header.parse(text or call:ask("raw_header") or header.untyped(call.partition.name, ""))
  local job = {
    id = id,
    key = key,
    header = parsed,
    stamp = parsed.stamp,
    failures = failures and whole(failures) or 0,
    run_at = run_at and whole(run_at) or nil,
    rank = rank or nil,
    history = history or nil,
    worker = nil, -- The ninth field gives it room for 16, which the end of a run fills.
  }
  if at then
    job.stamp = whole(at) and at
  end
  if extra ~= NO_FIELDS then
    add_features_fields(job, extra.names, values, OWN_FIELDS)
  end
  -- Most copies have none of the other fields.
  if not text or expires or suspects or watched or state or ended or queue or step then
    job.step = step or nil
    job.expires = whole(expires)
    job.suspects = whole(suspects)
    job.watched = watched
    job.state = state or nil
    job.ended = whole(ended)
    job.elsewhere = queue and queue ~= call.partition.name
    job.raw = not text
    job.broken = values.err ~= nil
  end
  if text and parsed.deadline then
    job.deadline = whole(redis.call("HGET", key, "jobq:deadline"))
  end
  return job
end

--- Tells whether every live copy is under the recipe's key, so that its id is enough to find or delete it.
---@param call jobq.script.Call
---@return boolean
function jobs.are_keys_known(call)
  return not call.hooks.find_live
end

--- Tells with one command whether any of some copies has a hash.
---@param list {key: string}[] from one to a thousand
---@return boolean
function jobs.any_exists(list)
  if not list[2] then
    return redis.call("EXISTS", list[1].key) > 0
  end
  local keys = { unpack(list) } ---@type any[] this gives it its size at once
  for i = 1, #list do
    keys[i] = list[i].key
  end
  return redis.call("EXISTS", unpack(keys)) > 0
end

--- Returns the key of an id's live copy, if it has one.
---@param call jobq.script.Call
---@param id string
---@return string
local function live_key(call, id)
  return call.hooks.find_live and call:ask("find_live", id) or call.keys.details .. id
end

--- Returns the whole hash of an id's live copy, or an error if that is no hash.
---@param call jobq.script.Call
---@param id string
---@return string[]|{err: string}
function jobs.live_fields(call, id)
  return redis.pcall("HGETALL", live_key(call, id))
end

--- Returns the copy that is waiting, delayed, blocked or running.
---@param call jobq.script.Call
---@param id string
---@return jobq.script.Job?
function jobs.live(call, id)
  return jobs.read(call, id, live_key(call, id))
end

--- Tells whether every live copy is under the recipe's key, and is this queue's own.
---@param call jobq.script.Call
---@return boolean
local function are_all_native(call)
  return not (call.hooks.find_live or call.partition.is_plain)
end

--- Returns a running copy with only the fields that its success needs. Each field costs half as much as a command.
---@param call jobq.script.Call
---@param id string
---@return jobq.script.Job?
function jobs.at_success(call, id)
  local extra, key = call.hooks.job_fields or NO_FIELDS, call.keys.details .. id
  local values = are_all_native(call)
    and redis.pcall("HMGET", key, "jobq:job", "jobq:at", "jobq:failures", "jobq:watched", unpack(extra.fields))
  if not (values and values[1]) then
    return jobs.own(jobs.live(call, id))
  end
  local parsed, at, failures = header.parse(values[1]), values[2], values[3]
  local job = {
    id = id,
    key = key,
    header = parsed,
    stamp = at and whole(at) and at or parsed.stamp,
    failures = failures and whole(failures) or 0,
    watched = values[4],
  }
  if extra ~= NO_FIELDS then
    add_features_fields(job, extra.names, values, FIELDS_AT_SUCCESS)
  end
  return job
end

--- Tells whether each of some ids has a live copy with no priority. It reads only their headers.
---@param call jobq.script.Call
---@param ids string[]
---@return boolean
function jobs.lack_priority(call, ids)
  if not are_all_native(call) then
    return false
  end
  local prefix = call.keys.details
  for i = 1, #ids do
    local text = redis.pcall("HGET", prefix .. ids[i], "jobq:job")
    if type(text) ~= "string" or not header.lacks_priority(text) then
      return false
    end
  end
  return true
end

--- Returns from when on a live copy may start. A raw one carries no time.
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

---@type fun(name: string): string
local field_of = memo.of(function(name)
  return "jobq:" .. name
end)

--- Sets reserved fields, here and in Redis. `false` removes one.
---@param call jobq.script.Call
---@param job jobq.script.Job
---@param fields table<string, string|number|boolean|nil>
function jobs.set(call, job, fields)
  -- The jobs of a batch share these lists, since making them anew costs as much as the rest.
  call.field_lists = call.field_lists or { set = {}, removed = {} }
  local set, removed = call.field_lists.set, call.field_lists.removed
  local set_count, removed_count, now = 0, 0, call.now
  for name, value in next, fields do
    if value then
      job[name] = value
      set[set_count + 1] = field_of(name)
      set[set_count + 2] = value == now and call.stamp or type(value) == "number" and numbers.digits(value) or value
      set_count = set_count + 2
    else
      removed_count = removed_count + 1
      removed[removed_count] = field_of(name)
      if job[name] then
        job[name] = nil
      end
    end
  end
  if removed_count > 0 and job.raw then -- A hash with no field would vanish.
    redis.call("HSET", job.key, "jobq:at", job.stamp or call.stamp)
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
function jobs.rename(job, key)
  if job.key ~= key then
    redis.call("RENAME", job.key, key)
    job.key = key
  end
end

--- Makes a follow-up or a dead copy the live one.
---@param call jobq.script.Call
---@param job jobq.script.Job
function jobs.make_live(call, job)
  jobs.rename(job, call:ask("live_key", job) or call.keys.details .. job.id)
end

--- Measures a hash without reading its values.
---@param key string
---@return number bytes
---@return table<string, number> by_field
function jobs.measure(key)
  local bytes, by_field = 0, {}
  for _, field in ipairs(redis.call("HKEYS", key)) do
    by_field[field] = #field + redis.call("HSTRLEN", key, field) + FRAMING
    bytes = bytes + by_field[field]
  end
  return bytes, by_field
end

return jobs
