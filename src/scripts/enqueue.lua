-- Enqueues a slice of jobs.
--
-- ARGV: shape, token, the receipt's life; then for each job its id, its header, and its arguments' fields and values.
-- Returns one status letter for each job (see shared/admit.lua), or "" if all were queued.
-- A second call with the same token changes nothing, and returns what the first did.
local header = require("shared.header")
local marker = require("shared.marker")
local q = require("shared.queue")
local keys, call, unpack, ARGV = q.keys, redis.call, unpack, ARGV

local MAX_DIRECT_WORDS = 4000

q.open(true, true)
local length = q.read("LLEN", keys.queue)
local receipt = keys.receipt .. ARGV[2]
if q.settings.frozen and q.settings.frozen * 1000 > q.now and call("EXISTS", receipt) == 0 then
  error("TRYAGAIN the queue's partitions are being changed", 0)
end

-- The common job has a new id and options that need no more than the recipe's three commands.
local stamp, prefix = q.digits(q.now), keys.details
local headers, details, count = {}, {}, 0
local at, direct = 4, not (q.mixed or q.plain or q.settings.max_waiting)
while ARGV[at] do
  local text = ARGV[at + 1]
  local h = headers[text]
  if not h then
    h = header.parse(text)
    headers[text], h.words, h.take_marker = h, 2 + 2 * #h.tags, marker.taker(stamp, h.dedup)
    h.text, h.stamped = header.stamp(text, stamp)
    local placed = h.delay or h.at or h.debounce or h.replace or h.expires or h.kib or h.priority ~= 0
    direct = direct and not placed and h.words < MAX_DIRECT_WORDS
  end
  count = count + 1
  details[count] = prefix .. ARGV[at]
  at = at + h.words
end
local all_new = direct and call("EXISTS", unpack(details)) == 0
if not all_new then
  q.verify()
end

-- This is the first write, and a growing one, so a full Redis refuses the script here.
local first_send = redis.pcall("SET", receipt, "", "NX", "PX", ARGV[3])
if not first_send or first_send.err then
  -- The PEXPIRE is a write, which a WAIT after this script needs.
  return call("PEXPIRE", receipt, ARGV[3]) == 1 and call("GET", receipt) or first_send
end

local ready, listed, seen = {}, 0, {}
local statuses, tally = {}, { q = count, d = 0 }

local function push_ready()
  if listed > 0 then
    call("RPUSH", keys.queue, unpack(ready, 1, listed))
    listed, q.wake = 0, q.wake or length == 0
  end
end

at = 4
for i = 1, count do
  local id, h = ARGV[at], headers[ARGV[at + 1]]
  local last, status = at + h.words - 1, "q"
  if direct and not seen[id] and (all_new or call("EXISTS", details[i]) == 0) then
    if h.take_marker(id) then
      if h.stamped then
        call("HSET", details[i], "jobq:job", h.text, unpack(ARGV, at + 2, last))
      else
        call("HSET", details[i], "jobq:at", stamp, "jobq:job", unpack(ARGV, at + 1, last))
      end
      listed = listed + 1
      ready[listed], seen[id] = id, true
    else
      status = "d"
    end
  else
    push_ready()
    require("shared.index").catch_up()
    seen[id] = true
    status = require("shared.admit")({ id = id, text = ARGV[at + 1], words = ARGV, first = at + 2, last = last })
  end
  if status ~= "q" then
    statuses[i], tally.q, tally[status] = status, tally.q - 1, (tally[status] or 0) + 1
  end
  at = last + 1
end
push_ready()

if tally.q > 0 then
  q.count("queued", tally.q)
end
if tally.d > 0 then
  q.count("duplicates", tally.d)
end
q.close()
if tally.q == count then
  return ""
end
for i = 1, count do
  statuses[i] = statuses[i] or "q"
end
local reply = table.concat(statuses)
call("SET", receipt, reply, "KEEPTTL")
return reply
