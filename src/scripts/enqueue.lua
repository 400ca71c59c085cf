-- Enqueues a slice of jobs; src/slice.c writes the call.
--
-- Setting a script up costs Redis more than a job does. So a plain job with a new id takes the recipe's three commands
-- here, with keys that the client names, and on a queue with no settings loads nothing. The rest is lib/admit.lua's.
--
-- ARGV: shape, then the words. If all jobs are plain, those come as one string of MessagePack.
-- The words: the keys of the list and of wake, the prefixes of markers and details, the receipt's life and key, the
-- number of jobs, and their ids; then runs of jobs that differ only in their values.
--   a run: its jobs, their arguments, their dedup or "" if they are not plain, the header up to its options, the rest
--          of the header; the first job's fields and values; the values of the others.
-- Returns one status letter for each job (see lib/admit.lua), or "" if all were queued.
-- A second call with the same receipt changes nothing, and returns what the first did.
local call, unpack, meta, shape, all_plain = redis.call, unpack, KEYS[1], ARGV[1], not ARGV[3]
local words = all_plain and { shape, cmsgpack.unpack(ARGV[2]) } or ARGV
local list, wake, markers, prefix, life, receipt = words[2], words[3], words[4], words[5], words[6], words[7]
local take_markers, count = require("lib.take_markers"), words[8] + 0

local IDS = 8 -- the words before them
local COMPACT_VALUE = 64 -- Redis's default hash-max-listpack-value

local q, direct = nil, true ---@type any, boolean
local found = redis.pcall("HMGET", meta, "shape", "settings", "adopted")
if found[1] ~= shape or found[2] or found[3] or shape:find("plain", 1, true) then
  q = require("lib.queue")
  q.open(true, true)
  if q.settings.frozen and q.settings.frozen * 1000 > q.now and call("EXISTS", receipt) == 0 then
    error("TRYAGAIN the queue's partitions are being changed", 0)
  end
  direct = not (q.mixed or q.plain or q.settings.max_waiting)
end

local details = { unpack(words, IDS + 1, IDS + count) }
for i = 1, count do
  details[i] = prefix .. details[i]
end
local all_new = direct and all_plain and call("EXISTS", unpack(details)) == 0
if not all_new then
  if not q then
    q = require("lib.queue")
    q.open(true, true)
  end
  q.verify()
end

-- This is the first write, and a growing one, so a full Redis refuses the script here.
local first_send = redis.pcall("SET", receipt, "", "NX", "PX", life)
if not first_send or first_send.err then
  -- The PEXPIRE is a write, which a WAIT after this script needs.
  return call("PEXPIRE", receipt, life) == 1 and call("GET", receipt) or first_send
end

local time = call("TIME")
local stamp, statuses = time[1] .. ("00000"):sub(#time[2]) .. time[2], nil
local at, i, listed = IDS + count + 1, 0, IDS -- the ids to push are moved up to follow words[IDS]
while i < count do
  local jobs, dedup, before, after = words[at] + 0, words[at + 2], words[at + 3], words[at + 4]
  local first, last = at + 5, at + 4 + 2 * words[at + 1]
  local header = before .. "q" .. stamp .. after
  -- One command at a time is faster, and leaves the hashes side by side in memory for the fetch.
  local refused = all_new and take_markers(markers, words, IDS + i + 1, IDS + i + jobs, stamp, dedup) or nil
  at = last + 1
  for n = 1, jobs do
    for value = first + 1, n > 1 and last or 0, 2 do
      words[value], at = words[at], at + 1
    end
    i = i + 1
    local id, new, status = words[IDS + i], all_new, "q"
    if not new and direct and dedup ~= "" and call("EXISTS", details[i]) == 0 then
      new, refused = true, take_markers(markers, words, IDS + i, IDS + i, stamp, dedup)
    end
    if not new then
      if listed > IDS then
        q.wake = call("RPUSH", list, unpack(words, IDS + 1, listed)) == listed - IDS or q.wake
        listed = IDS
      end
      require("lib.index").catch_up()
      status = require("lib.admit")({ id = id, text = before .. after, words = words, first = first, last = last })
    elseif refused and refused[IDS + i] then
      status = "d"
    else
      if #header <= COMPACT_VALUE then -- a field for the time costs as much as another argument
        call("HSET", details[i], "jobq:job", header, unpack(words, first, last))
      else
        call("HSET", details[i], "jobq:at", stamp, "jobq:job", before .. after, unpack(words, first, last))
      end
      listed = listed + 1
      words[listed] = id
    end
    if status ~= "q" then
      statuses = statuses or {}
      statuses[i] = status
    end
  end
end
local length = listed > IDS and redis.pcall("RPUSH", list, unpack(words, IDS + 1, listed))
if type(length) == "table" then -- it is no list; taking the jobs back is cheaper than asking before every call
  for position = IDS + 1, listed do
    call("DEL", markers .. words[position], prefix .. words[position])
  end
  call("DEL", receipt)
  require("lib.queue").verify()
  return length
elseif length == listed - IDS or q and q.wake then
  require("lib.wake")(wake)
end

if not statuses then
  redis.pcall("HINCRBY", meta, "queued", words[8])
  return ""
end
for position = 1, count do
  statuses[position] = statuses[position] or "q"
end
local reply = table.concat(statuses)
for letter, total in pairs({ q = "queued", d = "duplicates" }) do
  local _, amount = reply:gsub(letter, "")
  if amount > 0 then
    redis.pcall("HINCRBY", meta, total, amount)
  end
end
call("SET", receipt, reply, "KEEPTTL")
return reply
