-- A loopback proxy that imposes the limits of hosted services on a local Redis: lua5.4 hosted_proxy.lua PORT RULE.
--
--   words      a command has at most 3,999 arguments, in a script too
--   declared   a script may use only the keys that it declares
--   directive  the same, unless it starts with Dragonfly's line that allows others
--   greedy     a hash tag runs to the last "}", and all keys of a command or a script must have the same one
--
-- It prints a line for each request that it refuses. A script is sent on as EVAL, behind code that checks it.
local socket = require("socket")

local upstream_port, rule = tonumber(arg[1]), arg[2]
local listener = assert(socket.bind("127.0.0.1", 0, 512))
local links, sources = {}, {}
io.stdout:setvbuf("line")
print("port " .. select(2, listener:getsockname()))

local MAX_WORDS, TAG = 4000, ".*{(.*)}"
local GUARD = [[
local function guarded(call)
  return function(...)
    local key = select(2, ...)
    if select("#", ...) > %d then error("ERR too many arguments", 0) end
    if key and (%s) then error(%q, 0) end
    return call(...)
  end
end
local redis = setmetatable({ call = guarded(redis.call), pcall = guarded(redis.pcall) }, { __index = redis })
]]

local function guard(source)
  local is_allowed = rule == "directive" and source:find("^%-%-!df flags=allow%-undeclared%-keys\n")
  if rule == "greedy" then
    return GUARD:format(1e6, ("key:match(%q) ~= KEYS[1]:match(%q)"):format(TAG, TAG), "ERR a key on another shard")
  elseif rule == "words" or is_allowed then
    return GUARD:format(rule == "words" and MAX_WORDS or 1e6, "false", "")
  end
  return GUARD:format(1e6, "key ~= KEYS[1] and key ~= KEYS[2]", "script tried accessing undeclared key")
end

local function refusal(message)
  print("refused: " .. message)
  return { "EVAL", "return redis.error_reply(ARGV[1])", "0", message }
end

local function spans_shards(words)
  local first, last = 2, words[1] == "BLPOP" and #words - 1 or 0
  if words[1] == "EVALSHA" then
    first, last = 4, 3 + tonumber(words[3])
  end
  for i = first + 1, last do
    if words[i]:match(TAG) ~= words[first]:match(TAG) then
      return true
    end
  end
end

local function impose(words)
  if words[1] == "FCALL" or words[1] == "FUNCTION" then -- These services have no functions.
    return { "EVAL", "return redis.error_reply(ARGV[1])", "0", "ERR unknown command '" .. words[1] .. "'" }
  elseif rule == "words" and #words > MAX_WORDS then
    return refusal("ERR too many arguments")
  elseif rule == "greedy" and spans_shards(words) then
    return refusal("CROSSSLOT Keys in request don't hash to the same slot")
  elseif words[1] == "SCRIPT" and words[2] == "LOAD" then
    sources[require("jobq.core").sha1(words[3])] = words[3]
  elseif words[1] == "EVALSHA" and sources[words[2]] then
    words[1], words[2] = "EVAL", guard(sources[words[2]]) .. sources[words[2]]
  elseif words[1] == "EVALSHA" then -- Redis may have the script from another client.
    return { "EVALSHA", ("0"):rep(40), "0" }
  end
  return words
end

--- Returns the words of the command at a position, and the position after it; or nothing if it is not all there.
local function parse(bytes, at)
  local words, count, position = {}, bytes:match("^%*(%d+)\r\n()", at)
  for i = 1, tonumber(count) or 0 do
    local size, first = bytes:match("^%$(%d+)\r\n()", position)
    if not size or first + size + 1 > #bytes then
      return nil
    end
    words[i], position = bytes:sub(first, first + size - 1), first + size + 2
  end
  return count and words, position
end

local function rewrite(link, bytes)
  local parts, at = {}, 1
  link.unparsed = link.unparsed .. bytes
  while true do
    local words, after = parse(link.unparsed, at)
    if not words then
      link.unparsed = link.unparsed:sub(at)
      return table.concat(parts)
    end
    words, at = impose(words), after
    parts[#parts + 1] = "*" .. #words .. "\r\n"
    for _, word in ipairs(words) do
      parts[#parts + 1] = "$" .. #word .. "\r\n" .. word .. "\r\n"
    end
  end
end

local function relay(from, link)
  from:settimeout(0)
  local whole, problem, partial = from:receive(1048576)
  local to = from == link.client and link.server or link.client
  to:settimeout(nil)
  local bytes = from == link.client and rewrite(link, whole or partial) or whole or partial
  if not to:send(bytes) or problem and problem ~= "timeout" then
    links[link.client], links[link.server] = nil, nil
    link.client:close()
    link.server:close()
  end
end

while true do
  local watched = { listener }
  for end_point in pairs(links) do
    watched[#watched + 1] = end_point
  end
  for _, ready in ipairs((socket.select(watched))) do
    if ready == listener then
      local link = { client = assert(listener:accept()), server = assert(socket.connect("127.0.0.1", upstream_port)) }
      link.unparsed, links[link.client], links[link.server] = "", link, link
      link.client:setoption("tcp-nodelay", true)
      link.server:setoption("tcp-nodelay", true)
    elseif links[ready] then
      relay(ready, links[ready])
    end
  end
end
