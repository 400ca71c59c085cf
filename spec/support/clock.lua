-- A wall clock for Redis servers that a spec can set forward and back, through clock.c.
local core = require("jobq.core")
local files = require("spec.support.files")

local Clock = {}
Clock.__index = Clock

local BUILD = "mkdir -p build && flock build/clock.lock sh -c '[ build/clock.so -nt spec/support/clock.c ] || "
  .. "cc -O2 -shared -fPIC -o build/clock.so spec/support/clock.c' && echo $PWD/build/clock.so"

-- The allocator's background thread sleeps until a time on this clock, so it would spin once the clock is set back.
local WRAPPER = [[
#!/bin/sh
JOBQ_CLOCK=%s LD_PRELOAD=%s exec "${JOBQ_REDIS_SERVER:-redis-server}" "$@" --jemalloc-bg-thread no
]]

--- Pass `clock.command` to `lab:start_server` or `testing.server`.
function Clock.new(lab)
  local library, status = lab:shell(BUILD)
  assert(status == 0, library)
  local self = setmetatable({ path = files.write(lab:path(), ("\0"):rep(8)), milliseconds = 0 }, Clock)
  self.command = files.write(lab:path(), WRAPPER:format(self.path, library:match("(%S+)%s*$")))
  lab:shell("chmod +x " .. self.command)
  return self
end

--- Sets it forward, or with a negative time back.
function Clock:step(seconds)
  self.milliseconds = self.milliseconds + math.floor(seconds * 1000)
  local bytes = {}
  for i = 1, 8 do
    bytes[i] = string.char(math.floor(self.milliseconds / 256 ^ (i - 1)) % 256)
  end
  local file = assert(io.open(self.path, "r+b"))
  file:write(table.concat(bytes))
  file:close()
  core.sleep(0.003) -- Valkey can go on for a moment from its last reading of the wall clock.
end

return Clock
