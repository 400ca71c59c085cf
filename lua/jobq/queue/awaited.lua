-- What a job remembers of an await's children: their keys and job names, which are its shape, and how they have ended.
local core = require("jobq.core")
local protocol = require("jobq.protocol.workflow")

local awaited = {}

--- How the children of an await have ended.
---@class jobq.Awaited
---@field results any[] by position
---@field failures {position: integer, id: string, state: string, error: string}[]
---@field first_queue? string that of the first failure
---@field overflow? boolean

---@class jobq.Shape
---@field names string[] the children's job names, by position
---@field keys? string[] by position, if the children are named

--- Reads one part of a job's checkpoints, as the entry `recall` does.
---@alias jobq.Recaller fun(part: string, first: integer, number: integer): any, string?, string?

---@param shape jobq.Shape
---@return string? packed the keys, then each run of children as its job name and its length
---@return string? problem
function awaited.pack_shape(shape)
  local runs = { shape.keys or false } ---@type any[]
  for _, name in ipairs(shape.names) do
    if runs[3] and name == runs[#runs - 1] then
      runs[#runs] = runs[#runs] + 1
    else
      runs[#runs + 1] = name
      runs[#runs + 1] = 1
    end
  end
  return core.pack(runs, "the children's names")
end

---@param packed string
---@return jobq.Shape
function awaited.unpack_shape(packed)
  local runs, names = core.unpack(packed), {}
  for i = 2, #runs, 2 do
    for _ = 1, runs[i + 1] do
      names[#names + 1] = runs[i]
    end
  end
  return { names = names, keys = runs[1] or nil }
end

--- Returns a function that gives the job name at each of some rising positions.
---@param packed? string a shape
---@return fun(position: integer): string?
function awaited.names_of(packed)
  local runs, at, last = packed and core.unpack(packed) or {}, 0, 0
  return function(position)
    while last < position and runs[at + 2] do
      at = at + 2
      last = last + runs[at + 1]
    end
    return last >= position and runs[at] or nil
  end
end

--- An await may have no stored shape. Its children are then a list, and their job names are not known.
---@param recall jobq.Recaller
---@param number integer
---@param state jobq.Await
---@return jobq.Shape? shape
---@return string? message
---@return string? code
function awaited.read_shape(recall, number, state)
  local packed, message, code = state.shape, nil, nil
  if packed == true then
    packed, message, code = recall("shape", 1, number)
  end
  if code then
    return nil, message, code
  end
  return type(packed) == "string" and awaited.unpack_shape(packed) or { names = {} }
end

---@param state jobq.Await
---@param endings (string|false)[]
---@return jobq.Awaited
local function from_endings(state, endings)
  local results, failures = {}, {}
  for position, ending in ipairs(endings) do
    results[position] = core.null
    if not (ending and ending:sub(1, 1) == protocol.ENDING.done) then
      local how, text = protocol.parse_failure(ending, state.round)
      local id = protocol.child_id(state.family, position)
      failures[#failures + 1] = { position = position, id = id, state = how or state.rest, error = text or "" }
    elseif #ending > 1 then
      results[position] = core.unpack(ending:sub(2))
    end
  end
  return { results = results, failures = failures, overflow = state.overflow }
end

---@param recall jobq.Recaller
---@param number integer
---@param state jobq.Await one that is over
---@return jobq.Awaited? awaited
---@return string? message
---@return string? code
function awaited.read(recall, number, state)
  local endings = state.endings or {}
  while #endings < state.total do
    local page, message, code = recall("endings", #endings + 1, number)
    if not page then
      return nil, message, code
    end
    table.move(page, 1, #page, #endings + 1, endings)
  end
  return from_endings(state, endings)
end

--- Returns what job:await does with `partial`.
---@param ended jobq.Awaited
---@param keys? string[]
---@return table results
---@return table errors
function awaited.by_key(ended, keys)
  local results, errors = keys and {} or ended.results, {}
  for position, key in ipairs(keys or {}) do
    results[key] = ended.results[position]
  end
  for _, failure in ipairs(ended.failures) do
    errors[keys and keys[failure.position] or failure.position] = failure.error ~= "" and failure.error or failure.state
  end
  return results, errors
end

return awaited
