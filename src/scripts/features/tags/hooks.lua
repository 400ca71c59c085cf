-- Keeps the index of tags in step with the copies that have any.
local index = require("features.tags.index")
local letters = require("jobq.protocol.letters")
local numbers = require("store.numbers")
local requests = require("transitions.requests")

local NO_JOBS, NO_TAGS = {}, {}
local ENDS = { done = true, dead = true, expired = true, cancelled = true }

---@class jobq.script.Job
---@field tags? string in MessagePack

---@type jobq.script.Hooks
local on = { fields = { tags = "jobq:tags" } }

---@param packed string|false|nil
---@return string[]
local function unpack_tags(packed)
  local is_readable, tags = false, nil
  if packed then
    is_readable, tags = pcall(cmsgpack.unpack, packed)
  end
  return is_readable and type(tags) == "table" and type(tags[1]) == "string" and tags or NO_TAGS
end

--- Reads no more of a copy than the index needs.
---@param key string
---@param id string
---@return string[] tags
---@return string place
local function read(key, id)
  local packed, text, at = unpack(redis.pcall("HMGET", key, "jobq:tags", "jobq:job", "jobq:at"))
  if not packed then
    return NO_TAGS, ""
  end
  return unpack_tags(packed), index.place(at or text and text:match("^[^|]*|[^|]*|q(%d+)"), id)
end

---@param call jobq.script.Call
---@param id string
---@param job? jobq.script.Job|jobq.script.Request
---@return string[] tags
---@return string place
local function tags_of(call, id, job)
  if not (job and job.header) then
    return read(job and job.key or call.keys.details .. id, id)
  elseif job.words and job.header.tagged then
    job.tags = requests.value_of(job --[[@as jobq.script.Request]], "jobq:tags")
  end
  if not job.tags then
    return NO_TAGS, ""
  end
  return unpack_tags(job.tags), index.place(job.stamp, id)
end

---@param changes jobq.script.TagChanges
---@param key string
---@param first string
---@param second? string
local function note(changes, key, first, second)
  local words = changes[key]
  if not words then
    changes[key] = { first, second }
  else
    words[#words + 1] = first
    words[#words + 1] = second
  end
end

--- Adds live or dead copies to the index, or removes them.
---@param call jobq.script.Call
---@param command "ZADD"|"ZREM"
---@param move {ids: string[], jobs?: table[]}
local function change(call, command, move)
  local changes, copies = {}, move.jobs or NO_JOBS
  for i, id in ipairs(move.ids) do
    local tags, place = tags_of(call, id, copies[i])
    for _, tag in ipairs(tags) do
      if command == "ZADD" then
        note(changes, index.key(call, tag), "0", place)
      else
        note(changes, index.key(call, tag), place)
      end
    end
  end
  index.apply(command, changes)
end

---@param call jobq.script.Call
---@param id string
local function forget_kept(call, id)
  local tags, place = read(call.keys.finished .. id, id)
  for _, tag in ipairs(tags) do
    index.remove_kept(index.key(call, tag, true), place)
  end
end

--- Indexes the kept records that some ended jobs leave.
---@param call jobq.script.Call
---@param move jobq.script.Move
local function add_records(call, move)
  local changes, lives = {}, {}
  for i, id in ipairs(move.ids) do
    local job = move.jobs[i]
    if job and job.header.keep > 0 then
      local tags, place = tags_of(call, id, job)
      local expires = (job.ended or call.now) + (job.header.keep + 1) * 1000
      for _, tag in ipairs(tags) do
        local key = index.key(call, tag, true)
        note(changes, key, "0", place .. numbers.digits(expires))
        lives[key] = math.max(lives[key] or 1, math.ceil((expires - call.now) / 1000))
      end
    end
  end
  for key, words in pairs(changes) do
    index.add_kept(call, key, words, lives[key])
  end
end

function on.displacing(call, state, id, key)
  if state == "kept" then
    forget_kept(call, id)
  else
    change(call, "ZREM", { ids = { id }, jobs = { { key = key } } })
  end
end

function on.entering(call, move)
  local from, to = move.from, move.to
  if ENDS[to] and to ~= "dead" and move.jobs then
    add_records(call, move)
  end
  if from == "new" then
    if move.jobs and (to == "dead" or not ENDS[to]) then
      change(call, "ZADD", move)
    end
  elseif from == "kept" then
    forget_kept(call, move.ids[1])
  elseif to == "removed" or ENDS[to] and to ~= "dead" and move.outcome ~= letters.OUTCOME.done then
    change(call, "ZREM", move) -- A worker reports plain success only for a job with no tags.
  end
end

function on.replacing(call, copy, request)
  local move = { ids = { copy.id }, jobs = { copy } }
  change(call, "ZREM", move)
  redis.call("HDEL", copy.key, "jobq:tags")
  copy.tags = requests.value_of(request, "jobq:tags")
  copy.stamp = copy.stamp or call.stamp
  change(call, "ZADD", move)
end

return on
