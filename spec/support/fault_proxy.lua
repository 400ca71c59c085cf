-- A loopback TCP proxy that misbehaves to order. Usage: lua5.4 fault_proxy.lua PORT ORDERS_FILE.
-- An order is a line:
--
--   drop PATTERN   lets the next request that matches the Lua pattern through, then closes instead of replying
--   halve PATTERN  the same, but closes after half of the reply
--   silence        the open connections stay open and carry nothing more
--   refuse         closes every connection, new ones too
--   refuse_after_cut  the same, from the next `drop` or `halve` that happens
--   accept         ends `refuse`
--   lag MS SECONDS for that many seconds, bytes take up to MS milliseconds to pass in each direction
local socket = require("socket")

local upstream_port, orders = tonumber(arg[1]), assert(io.open(arg[2]))
local listener = assert(socket.bind("127.0.0.1", 0, 512))
local links, traps = {}, {}
local refusing, refuses_after_cut = false, false
local lag, lag_until = 0, 0
local silenced = {} -- luacheck: ignore 241 (only keeps their sockets from being collected)
io.stdout:setvbuf("line")
print("port " .. select(2, listener:getsockname()))

--- A trap that has not cut anything waits for another request: a client can time out before its reply comes.
local function release_trap(link)
  if link.trap then
    table.insert(traps, 1, link.trap)
    link.trap = nil
  end
end

local function close(link)
  release_trap(link)
  links[link.client], links[link.server] = nil, nil
  link.client:close()
  link.server:close()
end

local function obey(line)
  local verb, pattern = line:match("^([%a_]+) ?(.*)$")
  refuses_after_cut = verb == "refuse_after_cut" or refuses_after_cut
  if verb == "lag" then
    lag, lag_until = pattern:match("^%d+") / 1000, socket.gettime() + pattern:match("%d+$")
  elseif pattern ~= "" then
    traps[#traps + 1] = { verb = verb, pattern = pattern }
  end
  refusing = verb == "refuse" or refusing and verb ~= "accept"
  for end_point, link in pairs(links) do
    if verb == "refuse" then
      close(link)
    elseif verb == "silence" then
      links[end_point], silenced[link] = nil, true
    end
  end
  print("ordered")
end

local function accept()
  local client = assert(listener:accept())
  local server = not refusing and socket.connect("127.0.0.1", upstream_port)
  if not server then
    return client:close()
  end
  local link = { client = client, server = server }
  for _, end_point in ipairs({ client, server }) do
    end_point:setoption("tcp-nodelay", true)
    links[end_point] = link
  end
end

--- Tells whether a reply makes the client load its code, or send it in the other form.
local function ran_nothing(reply)
  return reply:find("^%-NOSCRIPT") or reply:find("^%-ERR Function not found") or reply:find("^%-ERR unknown command")
end

local function relay(from, link)
  from:settimeout(0)
  local whole, problem, partial = from:receive(1048576)
  local bytes, to = whole or partial, from == link.client and link.server or link.client
  to:settimeout(nil)
  for i, trap in ipairs(traps) do
    if from == link.client and not link.trap and bytes:find(trap.pattern) then
      link.trap = table.remove(traps, i)
    end
  end
  if from == link.server and link.trap and ran_nothing(bytes) then
    release_trap(link) -- Nothing ran, so the next try is the one to cut.
  elseif from == link.server and link.trap then
    to:send(link.trap.verb == "halve" and bytes:sub(1, math.floor(#bytes / 2)) or "")
    link.trap = nil
    refusing = refusing or refuses_after_cut
    refuses_after_cut = false
    print("cut")
    return close(link)
  end
  if not to:send(bytes) or problem and problem ~= "timeout" then
    close(link)
  end
end

while true do
  if socket.gettime() < lag_until then
    socket.sleep(lag)
  end
  local watched = { listener }
  for end_point in pairs(links) do
    watched[#watched + 1] = end_point
  end
  for _, ready in ipairs((socket.select(watched, nil, 0.01))) do
    if ready == listener then
      accept()
    elseif links[ready] then
      relay(ready, links[ready])
    end
  end
  for line in orders:lines() do
    obey(line)
  end
end
