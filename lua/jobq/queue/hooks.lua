-- The functions of client:use, which see each job before it is encoded.
local hooks = {}

local ADDED_TO = { "meta", "tags" } -- A hook that adds to one of these must not hide the queue's.
local MAX_DEPTH = 33 -- The encoder refuses anything deeper.

---@param value any
---@param copies table<table, table> so that shared tables and cycles stay what they are
---@param depth integer
---@return any
local function copy(value, copies, depth)
  if type(value) ~= "table" or depth > MAX_DEPTH then
    return value
  elseif not copies[value] then
    local new = {}
    copies[value] = new
    for key, item in next, value do
      new[key] = copy(item, copies, depth + 1)
    end
  end
  return copies[value]
end

--- Returns a job as the hooks leave it. One that is malformed goes to the encoder as it is, which says what is wrong.
---@param list function[]
---@param queue {name: string, _defaults?: table}
---@param name any
---@param args any
---@param opts any
---@return any name
---@return any args
---@return any opts
function hooks.apply(list, queue, name, args, opts)
  if type(name) ~= "string" or args ~= nil and type(args) ~= "table" or opts ~= nil and type(opts) ~= "table" then
    return name, args, opts
  end
  local request = { queue = queue.name, name = name, args = copy(args or {}, {}, 0), opts = copy(opts or {}, {}, 0) }
  for _, option in ipairs(queue._defaults and ADDED_TO or {}) do
    if request.opts[option] == nil then
      request.opts[option] = copy(queue._defaults[option], {}, 0)
    end
  end
  for _, hook in ipairs(list) do
    hook(request)
  end
  return request.name, request.args, request.opts
end

--- The same for the list that q:enqueue_many takes.
---@param list function[]
---@param queue {name: string, _defaults?: table}
---@param jobs table
---@return table jobs
function hooks.apply_to_all(list, queue, jobs)
  local changed = {}
  for position, job in next, jobs do
    changed[position] = copy(job, {}, MAX_DEPTH)
  end
  for _, job in ipairs(changed) do
    if type(job) == "table" then
      job[1], job[2], job[3] = hooks.apply(list, queue, job[1], job[2], job[3])
    end
  end
  return changed
end

return hooks
