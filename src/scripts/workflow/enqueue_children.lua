-- Enqueues a slice of an await's children, each once however often it is sent.
--
-- ARGV: schema. That is all for the first call, which only checks the queue. Then a jobq.ChildrenRequest in
-- MessagePack, and the three words that follow the schema in enqueue.lua.
-- Returns {Redis's time, a word, the children that it has added}. The word is "ok", "full" if some found no room,
-- "closed" if the parent has ended, or "late".
--
-- The sender leaves out the children that the parent has heard of, and the family knows of the others. An idle family
-- expires, so a slice is late unless the sender asked the parent within the family's life. The sender proves that with
-- a time of this node's from before it asked.
local STATUS = require("jobq.protocol.letters").STATUS
local clock = require("lib.clock")
local enqueue_job = require("lib.enqueue_job")
local partition = require("lib.partition")
local protocol = require("jobq.protocol.workflow")
local script = require("lib.script")

partition.open({ must_exist = true })
require("lib.features").need("steps")
script.refuse_if_frozen()
if not ARGV[2] then
  return { clock.stamp, "ok" }
end

local family, keys = require("lib.workflow.family"), partition.workflow_keys
local slice = cmsgpack.unpack(ARGV[2]) ---@type jobq.ChildrenRequest
local key = keys.family .. slice.family
if clock.now >= slice.since + family.LIFE * 1000 then
  return { clock.stamp, "late" }
elseif redis.call("HEXISTS", key, "closed") == 1 then
  return { clock.stamp, "closed" }
end

local requests, positions = enqueue_job.unpack(ARGV[5]), {}
for i, request in ipairs(requests) do
  request.template.shared, positions[i] = slice.fields, select(2, protocol.parse_child_id(request.id))
end
local checked = enqueue_job.check(requests)
checked.unmarked = true
require("lib.key_types")()
local live = redis.call("HMGET", keys.children .. slice.family, unpack(positions))
local endings = redis.call("HMGET", key, unpack(positions))

-- This changes nothing, but a full Redis refuses the script here, and a WAIT after it has a write to wait for.
redis.call("HSET", KEYS[1], "features", partition.features)
-- The first release's ACL lacks this command. It changes nothing here, so a refusal leaves no child without a family.
redis.call("PERSIST", partition.keys.absent)
script.index_old_claims()
local round, words, new, new_positions, word = clock.digits(slice.round), {}, {}, {}, "ok"
for i, request in ipairs(requests) do
  local is_wanted = not live[i] and not protocol.has_ended(endings[i], slice.round)
  if live[i] or is_wanted and slice.round > 1 and require("lib.revive")(request.id) == "ok" then
    words[#words + 1], words[#words + 2] = positions[i], round
  elseif is_wanted then
    new[#new + 1], new_positions[#new + 1] = request, positions[i]
  end
end
local known = #words
local statuses = new[1] and enqueue_job.batch(new, checked) or {}
for i, status in ipairs(statuses) do
  if status == STATUS.full or status == STATUS.group_full then
    word = "full"
  else
    words[#words + 1], words[#words + 2] = new_positions[i], round
  end
end
-- Parents that wait for room take up room themselves, so in their own queue each may always have one child.
if
  word == "full"
  and slice.in_own_queue
  and not words[1]
  and redis.call("EXISTS", keys.children .. slice.family) == 0
then
  checked.unlimited, words = true, { new_positions[1], round }
  enqueue_job.batch({ new[1] }, checked)
end
family.join(slice.family, slice.address, words)
script.close()
return { clock.stamp, word, (#words - known) / 2 }
