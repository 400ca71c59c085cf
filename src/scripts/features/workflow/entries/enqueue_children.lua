-- Enqueues a slice of an await's children, each once however often it is sent.
--
-- Children are accepted work, so neither a `max_waiting` nor a full Redis refuses them.
--
-- Returns {Redis's time, a word}. The word is "ok", "closed" if the parent has ended, or "late".
--
-- The sender leaves out the children that the parent has heard of, and the family knows of the others. An idle family
-- expires, so a slice is late unless the sender asked the parent within the family's life. The sender proves that with
-- a time of this node's from before it asked.
local enqueue = require("transitions.enqueue")
local family = require("features.workflow.family")
local key_types = require("store.key_types")
local meta = require("store.meta")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.workflow")
local requests = require("transitions.requests")
local revive = require("transitions.revive")
local workflow_keys = require("features.workflow.keys")

--- Makes the children live that have not ended: it revives those that it can, and creates the others.
---@param call jobq.script.Call
---@param slice jobq.ChildrenRequest
---@param batch jobq.script.Request[]
---@param checked jobq.script.Checked
local function add_children(call, slice, batch, checked)
  local keys, positions = workflow_keys.of(call), {}
  for i = 1, #batch do
    positions[i] = protocol.child_position(batch[i].id)
  end
  local rounds = redis.call("HMGET", keys.children .. slice.family, unpack(positions))
  local endings = redis.call("HMGET", keys.family .. slice.family, unpack(positions))
  local words, count, new, round = {}, 0, {}, numbers.digits(slice.round)
  local consent = slice.round > 1 and { round = round, address = slice.address }
  for i = 1, #batch do
    local is_live = rounds[i]
    if is_live or not protocol.has_ended(endings[i], slice.round) then
      is_live = is_live or consent and revive.id(call, batch[i].id, consent) == "ok"
      if not is_live then
        new[#new + 1] = batch[i]
      end
      words[count + 1], words[count + 2] = positions[i], round
      count = count + 2
    end
  end
  enqueue.batch(call, new, checked)
  family.join(call, slice.family, slice.address, words)
end

---@param call jobq.script.Call
---@param packed string a jobq.ChildrenRequest in MessagePack
---@param jobs string a slice
local function run(call, packed, jobs)
  local slice = cmsgpack.unpack(packed) ---@type jobq.ChildrenRequest
  call:refuse_if_frozen()
  if call.now >= slice.since + family.LIFE * 1000 then
    return { call.stamp, "late" }
  elseif redis.call("HEXISTS", workflow_keys.of(call).family .. slice.family, "closed") == 1 then
    return { call.stamp, "closed" }
  end
  local batch = requests.unpack(call, jobs)
  for _, request in ipairs(batch) do
    request.shared = slice.fields
  end
  call:add_feature("steps")
  local checked = { any_live = enqueue.check(call, batch).any_live, unmarked = true, unlimited = true }
  checked.place = slice.go_first and "front" or nil
  key_types.check(call)
  meta.touch(call)
  add_children(call, slice, batch, checked)
  return { call.stamp, "ok" }
end

return { mode = "change", opens = "existing", run = run }
