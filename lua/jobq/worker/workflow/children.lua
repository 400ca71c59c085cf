-- Checks and encodes the jobs that job:await and job:undo are given.
local awaited = require("jobq.queue.awaited")
local check = require("jobq.util.check")
local core = require("jobq.core")
local hooks = require("jobq.queue.hooks")
local log = require("jobq.util.log")
local protocol = require("jobq.protocol.workflow")

local children = {}

local NOT_A_JOB = "must be a list {name, args, opts}"

-- A child's id comes from its parent, so these have no meaning for it.
local INVALID = { "id", "dedup", "replace", "debounce", "debounce_max" }

---@param ... table|nil
---@return table merged a later table's entries replace an earlier one's
local function merge(...)
  local merged = {}
  for i = 1, select("#", ...) do
    for name, value in next, select(i, ...) or {} do
      merged[name] = value
    end
  end
  return merged
end

---@param options table
---@return table options
local function without_invalid(options)
  for _, name in ipairs(INVALID) do
    options[name] = nil
  end
  return options
end

--- Reads option `queue`, which is a name or a queue with its defaults.
---@param given any
---@return {name: string, _defaults?: table}?
local function read_queue(given)
  if type(given) == "table" and rawget(given, "_partitions") then
    return { name = given.name, _defaults = given._defaults and without_invalid(merge(given._defaults)) }
  end
  if check.name[2](given) then
    return { name = given }
  end
end

---@param entry any
---@return string? problem
local function check_entry(entry)
  if type(entry) ~= "table" then
    return NOT_A_JOB
  end
  for field in next, entry do
    if field ~= 1 and field ~= 2 and field ~= 3 then
      return NOT_A_JOB
    end
  end
  if type(entry[3]) == "nil" then
    return nil
  elseif type(entry[3]) ~= "table" then
    return "job options must be a table, got " .. type(entry[3])
  end
  for _, name in ipairs(INVALID) do
    if entry[3][name] ~= nil then
      return ("option '%s' is invalid for a child or an undo, whose id comes from its parent"):format(name)
    end
  end
end

---@class jobq.ChildEncoder
---@field parent table
---@field hooks function[]
---@field queues table<any, {name: string, _defaults?: table}> by the value of option `queue`

---@param encoder jobq.ChildEncoder
---@param entry any
---@param id string
---@return jobq.Child? child
---@return string? problem
local function encode(encoder, entry, id)
  local problem = check_entry(entry)
  if problem then
    return nil, problem
  end
  local name = entry[1]
  local args = entry[2]
  local options = merge(entry[3])
  local given = options.queue == nil and encoder.parent.queue or options.queue
  local queue = encoder.queues[given] or read_queue(given)
  if not queue then
    return nil, "option 'queue' must be a queue, or a name of " .. check.name[1]
  end
  encoder.queues[given] = queue
  options.queue = nil
  local inherited = encoder.parent.meta
  if inherited and options.meta == nil then
    options.meta = merge(queue._defaults and queue._defaults.meta, inherited)
  elseif inherited and type(options.meta) == "table" then
    options.meta = merge(inherited, options.meta)
  end
  local own_tags = options.tags or queue._defaults and queue._defaults.tags or {}
  if encoder.parent.tags and type(own_tags) == "table" and (own_tags[1] ~= nil or next(own_tags) == nil) then
    options.tags = table.move(own_tags, 1, #own_tags, #encoder.parent.tags + 1, merge(encoder.parent.tags))
  end
  if encoder.hooks[1] then
    name, args, options = hooks.apply(encoder.hooks, queue, name, args, options)
    options = without_invalid(type(options) == "table" and options or {})
  end
  options.id = id
  options.dedup = false
  local is_valid, encoded_job = core.encode_job(queue.name, queue._defaults, name, args, options)
  if not is_valid then
    return nil, encoded_job
  end
  return { queue = queue.name, id = id, encoded_job = encoded_job, group = core.job_group(encoded_job) }
end

--- Returns how a message names a child.
---@param key any its name or position
---@return string
function children.label(key)
  return type(key) == "string" and ("'%s'"):format(log.printable(key)) or tostring(key)
end

--- An undo gets its id when it is enqueued.
---@param parent table
---@param job any
---@param client_hooks function[]
---@return jobq.Child? undo
---@return string? problem
function children.encode_undo(parent, job, client_hooks)
  return encode({ parent = parent, hooks = client_hooks, queues = {} }, job, "undo")
end

---@param parent table
---@param jobs table
---@param keys? string[] those of `jobs` by position, unless it is a list
---@param family string
---@param client_hooks function[]
---@return table? batch `family`, `children`, their `shape`, `generation` and `lineage`, and those `in_ancestors_groups`
---@return string? problem
function children.encode(parent, jobs, keys, family, client_hooks)
  local parent_generation = protocol.parse_parent(parent._parent or "")
  local generation = (tonumber(parent_generation) or 0) + 1
  local count = 0
  for _ in next, jobs do
    count = count + 1
  end
  if count > protocol.MAX_CHILDREN then
    return nil, ("%d children are past the limit of 100,000 children"):format(count)
  elseif generation > protocol.MAX_GENERATIONS then
    return nil, "its children would be past the limit of 32 generations"
  end
  local lineage = parent._lineage and core.unpack(parent._lineage) or {} -- the set of the ancestors' "QUEUE GROUP"
  lineage[protocol.FROM_AN_UNDO] = lineage[protocol.FROM_AN_UNDO] or protocol.parse_undo_id(parent.id) and true
  if parent.group then
    lineage[parent.queue .. " " .. parent.group] = true
  end
  local batch = { family = family, children = {}, generation = generation, in_ancestors_groups = {} }
  local encoder = { parent = parent, hooks = client_hooks, queues = {} }
  local seen, names = {}, {}
  for position = 1, count do
    local key = keys and keys[position] or position
    local child, problem = encode(encoder, rawget(jobs, key), protocol.child_id(family, position))
    if not child then
      return nil, ("child %s: %s"):format(children.label(key), problem)
    elseif child.group and lineage[child.queue .. " " .. child.group] and not seen[child.queue] then
      table.insert(batch.in_ancestors_groups, { label = children.label(key), queue = child.queue, group = child.group })
      seen[child.queue] = true
    end
    batch.children[position] = child
    names[position] = jobs[key][1]
  end
  if next(lineage) then
    batch.lineage = core.pack(lineage, "the ancestors' groups")
  end
  local problem
  batch.shape, problem = awaited.pack_shape({ names = names, keys = keys })
  return batch.shape and batch, problem
end

return children
