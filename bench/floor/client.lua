-- Calls the functions of library.lua. It spends little, since only Redis's time counts.
local core = require("jobq.core")
local socket = require("socket")

local Client = {}
Client.__index = Client

function Client.new(port)
  local tcp = assert(socket.connect("127.0.0.1", port))
  tcp:setoption("tcp-nodelay", true)
  return setmetatable({ tcp = tcp }, Client)
end

--- Sends a command, and returns the reply if that is a string.
function Client:call(...)
  assert(self.tcp:send(core.command({ ... })))
  local line = assert(self.tcp:receive())
  assert(not line:find("^%-"), line)
  local size = tonumber(line:match("^%$(%d+)"))
  return size and assert(self.tcp:receive(size + 2)):sub(1, size)
end

function Client:load()
  local file = assert(io.open("bench/floor/library.lua"))
  self:call("FUNCTION", "LOAD", "REPLACE", "#!lua name=floor\n" .. file:read("a"))
  file:close()
end

--- Returns strings as MessagePack values that follow each other.
local function pack_each(strings)
  local parts = {}
  for i, text in ipairs(strings) do
    parts[i] = core.pack(text, "a word")
  end
  return table.concat(parts)
end

function Client:enqueue(kind, first, last)
  local words = {}
  for n = first, last do
    local place = kind == "priorities" and tostring(-1 - n % 10) or "g" .. n % 100
    local job = { core.sha1(tostring(n)):sub(1, 32), place, "kind", "pdf", "user", tostring(n), "pages", "7" }
    table.move(job, 1, #job, #words + 1, words)
  end
  self:call("FCALL", "enqueue", "0", core.sha1("call " .. first):sub(1, 32), kind, pack_each(words))
end

--- Ends the last claim with some notes, and returns the ids of the next, whose details it has read.
function Client:sync(kind, want, notes)
  local reply = self:call("FCALL", "sync", "0", kind, tostring(want), pack_each(notes))
  if reply:byte() == 0x91 then
    return { reply:sub(4, 35) }
  end
  local ids = reply ~= "" and core.unpack(reply) or {}
  if ids[1] then
    assert(self.tcp:send(core.read_details(ids, "jobq:{bench}:jobDetails:", nil, "") .. core.command({ "PING" })))
    repeat
    until assert(self.tcp:receive()) == "+PONG"
  end
  return ids
end

--- Waits as an idle worker does, and takes the wake-up that an enqueue has left.
function Client:await_wakeup()
  assert(self.tcp:send(core.command({ "BLPOP", "jobq:{bench}:wake", "jobq:{bench}:unblock:w", "0" })))
  for _ = 1, 5 do
    assert(self.tcp:receive())
  end
end

return Client
