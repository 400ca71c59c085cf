-- One page of the copies that have a tag, in the order of their enqueues. Returns what store/page.lua does.
local copies = require("features.tags.copies")
local index = require("features.tags.index")
local page = require("store.page")
local positions = require("jobq.protocol.positions")

local CHUNK = 100

--- Returns a function that gives a set's next member, and goes past it if it is told to.
---@param key string
---@param place string
---@return fun(advance?: boolean): string?
local function reader_of(key, place)
  local members, at = index.range(key, place, CHUNK), 1
  return function(advance)
    at = at + (advance and 1 or 0)
    if at > CHUNK then
      members = index.range(key, index.after((index.parse(members[CHUNK]))), CHUNK)
      at = 1
    end
    return members[at]
  end
end

---@param call jobq.script.Call
---@param cursor string
---@param tag string
---@param limit string
local function run(call, cursor, tag, limit)
  local states = {}
  local function source(_, position)
    local place = positions.unescape(position)
    local live, kept = reader_of(index.key(call, tag), place), reader_of(index.key(call, tag, true), place)
    return function()
      local a, b = kept(), live()
      local is_kept = a and (not b or positions.is_before({ score = 0, member = a }, { score = 0, member = b }))
      local first = is_kept and kept or live
      local member = first()
      first(true)
      return member
        and {
          position = function()
            return positions.escape((index.parse(member)))
          end,
          job = function()
            local job, state = copies.find(call, member)
            states[job or false] = state
            return job
          end,
        }
    end
  end
  return page.read(call, {
    cursor = cursor,
    limit = limit + 0,
    sources = function()
      return { source }
    end,
    state_of = function(job)
      return states[job]
    end,
  })
end

return { mode = "read", run = run }
