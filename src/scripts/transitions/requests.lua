-- A request is a job that is asked for. Once its hash is written, it is that job.
local commands = require("store.commands")
local delayed = require("store.delayed")
local header = require("store.header")
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local values = require("store.values")

local requests = {}

local COMPACT_VALUE = 64 -- Redis stores a hash compactly while no value is longer than this.
local MAX_WORDS = 3000
local NO_FIELDS = {}

---@class jobq.script.Request: jobq.script.Job
---@field words string[] has the fields that were given and their values, from position `first` to `last`. The two
--- before those are "jobq:job" and the header with the enqueue time.
---@field first integer
---@field last integer
---@field is_repeated? boolean an earlier request of its batch has its id
---@field is_renamed? boolean a feature has given it another id
---@field is_followup? boolean its id is running, so it has to wait behind that run
---@field status? string its letter, unless it has become a job that moves with its batch
---@field shared? string[] further fields and values

---@param call jobq.script.Call
---@param id string
---@param text string its header
---@param given string[] has fields and values
---@param first? integer from this position on
---@return jobq.script.Request
function requests.new(call, id, text, given, first)
  local key, options = call.keys.details .. id, header.parse_new(text)
  local words = { "jobq:job", options.before_stamp .. call.stamp .. options.after_stamp }
  for i = first or 1, #given do
    words[#words + 1] = given[i]
  end
  return { id = id, key = key, header = options, stamp = call.stamp, words = words, first = 3, last = #words }
end

--- Reads a slice that src/redis/slice.c has written. For each job that has the number of its words, its id, its header
--- or false if that is the one before, and then its fields and values. The number is one more, and so odd, if an
--- earlier job of the slice has the same id.
---@param call jobq.script.Call
---@param slice string
---@return jobq.script.Request[]
function requests.unpack(call, slice)
  local words, prefix, stamp = values.unpack(slice), call.keys.details, call.stamp
  local batch = { false } ---@type any[] a list that starts with room for one is cheaper to fill
  local count, at, options, stamped = 0, values.FIRST, nil, nil
  while words[at] do
    local size, id, text = words[at], words[at + 1], words[at + 2]
    local odd = size % 2
    local last = at + 2 + size - odd
    if text then
      options = header.parse_new(text)
      stamped = options.before_stamp .. stamp .. options.after_stamp
    end
    words[at + 1] = "jobq:job" -- The words from here on are then all that most hashes need.
    words[at + 2] = stamped
    count = count + 1
    batch[count] =
      { id = id, key = prefix .. id, header = options, stamp = stamp, words = words, first = at + 3, last = last }
    if odd == 1 then
      batch[count].is_repeated = true
    end
    at = last + 1
  end
  return batch
end

---@param call jobq.script.Call
---@param request jobq.script.Request
---@param id string
function requests.rename(call, request, id)
  request.id = id
  request.key = call.keys.details .. id
  request.is_renamed = true
end

--- Returns the value that a request has for a field.
---@param request jobq.script.Request
---@param field string
---@return string?
function requests.value_of(request, field)
  local words = request.words
  for i = request.last - 1, request.first, -2 do
    if words[i] == field then
      return words[i + 1]
    end
  end
end

--- Writes the fields that a request was given into a hash, with some others.
---@param request jobq.script.Request
---@param key string
---@param others string[] fields and values; the list is extended
function requests.write_fields(request, key, others)
  local words, count = request.words, #others - request.first + 1
  for i = request.first, request.last do
    others[count + i] = words[i]
  end
  commands.variadic("HSET", key, others)
end

--- Gives a job the time at which it may start, or else its rank if it needs one. Returns that field and its value.
---@param call jobq.script.Call
---@param job jobq.script.Request
---@return string? field
---@return string? value
local function place(call, job)
  local options = job.header
  if options.delay or options.at or options.debounce then
    job.run_at = delayed.start_time(call, options, call.now)
  end
  if job.run_at then
    return "jobq:run_at", numbers.digits(job.run_at)
  end
  local rank = call.hooks.rank and call:ask("rank", job) or options.priority ~= 0 and numbers.rank(call:unique_time())
  if rank then
    job.rank = rank
    return "jobq:rank", rank
  end
end

--- Writes a hash that needs more reserved fields than its header and its place.
---@param call jobq.script.Call
---@param job jobq.script.Request
---@param stamped string its header with the enqueue time
---@param field? string of its place
---@param value? string
local function write_in_full(call, job, stamped, field, value)
  -- The enqueue time goes in the header if it fits, because a field of its own costs as much as an argument.
  local shared = job.shared or NO_FIELDS
  local others = #stamped <= COMPACT_VALUE and { "jobq:job", stamped, unpack(shared) }
    or { "jobq:at", call.stamp, "jobq:job", job.header.text, unpack(shared) }
  if call.partition.is_plain then
    others[#others + 1], others[#others + 2] = "jobq:queue", call.partition.name
  end
  others[#others + 1], others[#others + 2] = field, value
  requests.write_fields(job, job.key, others)
end

--- Writes a request's hash. The caller then moves it from the state "new".
---@param call jobq.script.Call
---@param job jobq.script.Request
function requests.write(call, job)
  local options, words, first, last = job.header, job.words, job.first, job.last
  local stamped, field, value = words[first - 1], nil, nil
  if options.has_options then
    field, value = place(call, job)
  end
  if #stamped > COMPACT_VALUE or last - first > MAX_WORDS or job.shared or call.partition.is_plain then
    write_in_full(call, job, stamped, field, value)
  elseif field then
    redis.call("HSET", job.key, field, value, unpack(words, first - 2, last))
  else
    redis.call("HSET", job.key, unpack(words, first - 2, last))
  end
  if options.has_options and (options.expires or options.deadline or options.debounce) then
    jobs.set(call, job, {
      expires = options.expires and call.now + options.expires * 1000,
      deadline = options.deadline and call.now + options.deadline * 1000,
      reason = options.debounce and "debounce",
    })
  end
  if job.restored then
    job.stamp = job.restored.at or job.stamp
    jobs.set(call, job, job.restored)
  end
end

return requests
