-- A limiter: a name, and the limits that this program gives it.
local Courier = require("jobq.queue.limiters.courier")
local check = require("jobq.util.check")
local core = require("jobq.core")
local home = require("jobq.queue.limiters.home")
local settings = require("jobq.queue.settings")

local LIMITS = { concurrency = check.whole(1), rate = settings.RATE }
local PAUSE = check.seconds(0)

---@class jobq.Limiter
---@field name string
---@field _router jobq.Router
---@field _concurrency? integer
---@field _n? integer
---@field _per? number microseconds
local Limiter = {}
Limiter.__index = Limiter

local methods = {}

--- Returns what a job wants of one of a limiter's keys.
---@param self jobq.Limiter
---@param given? string|integer
---@param cost integer
---@return jobq.Want?
---@return string? message
---@return string? code
local function want_of(self, given, cost)
  local key, message, code = "", nil, nil
  if type(given) ~= "nil" and given ~= "" then
    key, message, code = core.check_id(given, "key")
  end
  if not key then
    return nil, ("limiter '%s': %s"):format(self.name, message), code
  end
  local want = { gate = core.sha1(self.name .. " " .. key), name = self.name, key = key, cost = cost }
  want.concurrency, want.n, want.per = self._concurrency, self._n, self._per
  return want
end

---@param self jobq.Limiter
---@param seconds number
---@param key? string|integer
---@return true? ok
---@return string? message
---@return string? code
function methods.throttle(self, seconds, key)
  local pause = ("%.0f"):format(math.ceil(check.value(seconds, PAUSE, "the pause") * 1e6))
  local want, message, code = want_of(self, key, 1)
  if want then
    local request = home.request(self._router, "throttle_limiter", { want.gate, want.name, want.key, pause })
    request.writes = true
    message, code = select(2, self._router:call(request))
  end
  if code then
    return nil, message, code
  elseif seconds == 0 then
    Courier.new(self._router):turn()
  end
  return true
end

---@param self jobq.Limiter
---@param key? string|integer
---@return {held: integer, waiting: integer, throttled_until?: number}?
---@return string? message
---@return string? code
function methods.stats(self, key)
  local want, message, code = want_of(self, key, 1)
  local found
  if want then
    found, message, code = home.read(self._router, 1, want.gate)
  end
  if not found then
    return nil, message, code
  end
  local figures = found.keys[1] or { held = 0, waiting = 0 }
  return { held = figures.held, waiting = figures.waiting, throttled_until = figures.throttled_until }
end

check.methods(Limiter, methods)

---@param client jobq.Client
---@param name string
---@param limits {concurrency?: integer, rate?: table}
---@return jobq.Limiter
local function new(client, name, limits)
  check.value(name, check.name, "the limiter's name")
  local given = check.options(limits, LIMITS)
  if not (given.concurrency or given.rate) then
    check.misuse("limiter '%s' needs the option 'concurrency' or 'rate'", name)
  end
  local n, milliseconds = settings.split_rate(given.rate)
  local self = { name = name, _router = client._router, _concurrency = given.concurrency, _n = n }
  self._per = milliseconds and math.ceil(milliseconds * 1000)
  return setmetatable(self, Limiter)
end

return { class = Limiter, new = new, want_of = want_of }
