-- A seeded generator that gives the same numbers and values on both runtimes.
local jobq = require("jobq")

local Random = {}
Random.__index = Random

function Random.new(seed)
  return setmetatable({ state = seed * 7919 % 2147483646 + 1 }, Random)
end

--- From 1 to `n`.
function Random:pick(n)
  self.state = self.state * 48271 % 2147483647
  return math.floor(self.state / 2147483647 * n) + 1
end

function Random:one_of(list)
  return list[self:pick(#list)]
end

--- A 64-bit integer, from its digits.
function Random.int64(digits)
  return assert(load("return " .. digits .. (jit and "LL" or "")))()
end

function Random:text()
  local bytes = {}
  for i = 1, self:one_of({ 0, 1, 2, 5, 5, 31, 32, 70, 300 }) do
    bytes[i] = string.char(self:pick(256) - 1)
  end
  return self:one_of({ "", "", "", "jobq:", "jobq:arg:", "12" }) .. table.concat(bytes)
end

local FLOATS = { 0.1 + 0.2, 1e308, 5e-324, -1.5, math.huge, -math.huge, 2 ^ 63, -2 ^ 63, 2 ^ 53 + 2, 1e15 + 0.5, 3.0 }

function Random:value(depth)
  local kind = self:pick(depth > 0 and 10 or 7)
  if kind == 1 then
    return self:one_of({ true, false, jobq.null })
  elseif kind == 2 then
    return self:pick(self:one_of({ 200, 70000, 2147483647 })) * self:one_of({ 1, -1 })
  elseif kind == 3 then
    return Random.int64(self:one_of({ "", "-" }) .. (100000000 + self:pick(800000000)) .. (1000000000 + self:pick(1e9)))
  elseif kind == 4 then
    return self:one_of(FLOATS)
  elseif kind == 5 then
    return self:pick(2147483647) / self:pick(2147483647) * 2 ^ (self:pick(200) - 100)
  elseif kind <= 7 then
    return self:text()
  end
  local result = {}
  for i = 1, self:pick(6) - 1 do
    local key = kind == 8 and i or self:one_of({ i, i, self:pick(1000) - 500, i + 0.5, i % 2 == 0, self:text() })
    result[key] = self:value(depth - 1)
  end
  return result
end

function Random:args()
  local args = {}
  for _ = 1, self:one_of({ 0, 1, 2, 3, 3, 5, 40 }) do
    local name = self:text()
    args[name] = self:value(3)
  end
  return args
end

return Random
