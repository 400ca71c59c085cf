-- A loopback TCP proxy that adds a fixed round-trip time. Usage: lua5.4 delay_proxy.lua PORT MILLISECONDS.
-- Bytes and hang-ups take half of that time in each direction. Connecting takes none, and bandwidth has no limit.
local uv = require("luv")

local HOST = "127.0.0.1"
local upstream_port, round_trip = tonumber(arg[1]), tonumber(arg[2])

local function now()
  return uv.hrtime() / 1e6
end

--- Returns a function that has its argument called after `milliseconds`, in the order of the calls.
local function new_delay(milliseconds)
  local timer, pending, first, last = uv.new_timer(), {}, 1, 0
  local function deliver_due()
    while pending[first] do
      local wait = math.floor(pending[first].due - now() + 0.5)
      if wait > 0 then
        uv.update_time()
        return timer:start(wait, 0, deliver_due)
      end
      pending[first].deliver()
      pending[first], first = nil, first + 1
    end
  end
  return function(deliver)
    last = last + 1
    pending[last] = { due = now() + milliseconds, deliver = deliver }
    if first == last then
      deliver_due()
    end
  end
end

-- Timers count whole milliseconds, so an odd one goes to the replies.
local delay_request, delay_reply = new_delay(math.floor(round_trip / 2)), new_delay(math.ceil(round_trip / 2))

local function close(stream)
  if not stream:is_closing() then
    stream:close()
  end
end

local function close_after_writes(stream)
  local started = stream:shutdown(function()
    close(stream)
  end)
  if not started then
    close(stream)
  end
end

local function relay(from, to, delay)
  from:nodelay(true)
  from:read_start(function(_, bytes)
    if not bytes then
      close(from)
    end
    delay(function()
      if to:is_closing() then
        return
      elseif bytes then
        to:write(bytes)
      else
        close_after_writes(to)
      end
    end)
  end)
end

local listener = uv.new_tcp()
assert(listener:bind(HOST, 0))
assert(listener:listen(4096, function()
  local client, server = uv.new_tcp(), uv.new_tcp()
  listener:accept(client)
  server:connect(HOST, upstream_port, function(problem)
    if problem then
      close(client)
      close(server)
    else
      relay(client, server, delay_request)
      relay(server, client, delay_reply)
    end
  end)
end))

-- A write to a peer that has hung up must not end the proxy.
uv.new_signal():start("sigpipe", function() end)
io.stdout:setvbuf("line")
print("port " .. listener:getsockname().port)
uv.run()
