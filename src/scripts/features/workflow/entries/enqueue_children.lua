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

--- Splits the children into those that are live, after reviving any that can be, and those that have to be created.
---@param call jobq.script.Call
---@param slice jobq.ChildrenRequest
---@param batch jobq.script.Request[]
---@return jobq.script.Request[] live
---@return jobq.script.Request[] new
local function sort_out(call, slice, batch)
  local keys, positions = workflow_keys.of(call), {}
  for i, request in ipairs(batch) do
    positions[i] = select(2, protocol.parse_child_id(request.id))
  end
  local rounds = redis.call("HMGET", keys.children .. slice.family, unpack(positions))
  local endings = redis.call("HMGET", keys.family .. slice.family, unpack(positions))
  local live, new, round = {}, {}, numbers.digits(slice.round)
  for i, request in ipairs(batch) do
    local is_wanted = not rounds[i] and not protocol.has_ended(endings[i], slice.round)
    if rounds[i] or is_wanted and slice.round > 1 and revive.id(call, request.id, round) == "ok" then
      live[#live + 1] = request
    elseif is_wanted then
      new[#new + 1] = request
    end
  end
  return live, new
end

---@param call jobq.script.Call
---@param slice jobq.ChildrenRequest
---@param batch jobq.script.Request[]
---@param checked jobq.script.Checked
local function add_children(call, slice, batch, checked)
  local live, new = sort_out(call, slice, batch)
  enqueue.batch(call, new, checked)
  for _, request in ipairs(new) do
    live[#live + 1] = request
  end
  local words, round = {}, numbers.digits(slice.round)
  for i, request in ipairs(live) do
    words[2 * i - 1], words[2 * i] = select(2, protocol.parse_child_id(request.id)), round
  end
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
