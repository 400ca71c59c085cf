-- The only thing that outlives a call: the results of functions that depend on nothing but their arguments.
local memo = {}

local MAX_RESULTS, MAX_ARGUMENT_BYTES = 512, 1024

--- Returns a function of one argument that remembers a bounded number of results. Callers share those, and must not
--- change them.
---@generic F: function
---@param compute F
---@return F
function memo.of(compute)
  local results, count = {}, 0
  return function(argument)
    local result = results[argument]
    if result then
      return result
    end
    result = compute(argument)
    if type(argument) ~= "string" or #argument <= MAX_ARGUMENT_BYTES then
      if count == MAX_RESULTS then
        results, count = {}, 0
      end
      results[argument] = result
      count = count + 1
    end
    return result
  end
end

--- The same for a function of five arguments. It remembers the latest result for each value of the first.
---@generic F: function
---@param compute F
---@return F
function memo.of_latest(compute)
  local latest, count = {}, 0
  return function(a, b, c, d, e)
    local known = latest[a]
    if known and known[1] == b and known[2] == c and known[3] == d and known[4] == e then
      return known[5]
    elseif not known and count == MAX_RESULTS then
      latest, count = {}, 0
    end
    count = count + (known and 0 or 1)
    latest[a] = { b, c, d, e, compute(a, b, c, d, e) }
    return latest[a][5]
  end
end

return memo
