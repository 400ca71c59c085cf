-- Enqueues a slice of prepared jobs, and answers as entries/enqueue.lua does. Each job's last field is its token. The
-- string token:TOKEN stays for a day after that has been accepted, and has the job's id if that is another.
local enqueue = require("transitions.enqueue")
local letters = require("jobq.protocol.letters")
local requests = require("transitions.requests")
local totals = require("store.totals")

local STATUS = letters.STATUS
local DAY = "86400000"
local IS_ACCEPTED = { [STATUS.queued] = true, [STATUS.duplicate] = true, [STATUS.replaced] = true }

--- Takes the tokens off a slice's requests, and returns their keys.
---@param call jobq.script.Call
---@param batch jobq.script.Request[]
---@return string[]
local function take_keys(call, batch)
  local prefix, keys = call.keys.base .. "token:", {}
  for i = 1, #batch do
    local request = batch[i]
    keys[i] = prefix .. request.words[request.last]
    request.last = request.last - 2
  end
  return keys
end

---@param call jobq.script.Call
---@param slice string
local function check(call, slice)
  local batch = requests.unpack(call, slice)
  return { batch = batch, keys = take_keys(call, batch) }, enqueue.check(call, batch)
end

--- Stores the tokens that are new. Returns their requests, and the positions of those in the slice.
---@param batch jobq.script.Request[]
---@param keys string[]
---@return jobq.script.Request[] fresh
---@return integer[] positions
local function claim_tokens(batch, keys)
  local fresh, positions, count = {}, {}, 0
  for i = 1, #batch do
    if redis.call("SET", keys[i], "", "NX", "PX", DAY) then
      count = count + 1
      fresh[count] = batch[i]
      positions[count] = i
    end
  end
  return fresh, positions
end

---@param call jobq.script.Call
---@param slice {batch: jobq.script.Request[], keys: string[]}
---@param checked jobq.script.Checked
local function run(call, slice, checked)
  local keys, fresh, positions = slice.keys, claim_tokens(slice.batch, slice.keys)
  local fresh_statuses, fresh_ids
  if fresh[1] then
    fresh_statuses, fresh_ids = enqueue.batch(call, fresh, checked)
  end
  if #fresh == #keys and not (fresh_statuses or fresh_ids) then
    return ""
  end
  local statuses, other_ids, refusals = {}, {}, {}
  for i, position in ipairs(positions) do
    statuses[position] = fresh_statuses and fresh_statuses[i] or STATUS.queued
    other_ids[position] = fresh_ids and fresh_ids[i]
    if not IS_ACCEPTED[statuses[position]] then
      refusals[keys[position]] = statuses[position]
      redis.call("DEL", keys[position])
    elseif other_ids[position] then
      redis.call("SET", keys[position], other_ids[position], "PX", DAY)
    end
  end
  for position, key in ipairs(keys) do
    if not statuses[position] then
      local id = redis.call("GET", key)
      statuses[position] = refusals[key] or STATUS.duplicate
      other_ids[position] = id ~= "" and id or nil
    end
  end
  if #fresh < #keys then
    totals.add(call, "duplicates", #keys - #fresh)
  end
  return table.concat(statuses) .. (next(other_ids) and " " .. cmsgpack.pack(other_ids) or "")
end

return { mode = "add", opens = "existing", receipt = true, check = check, run = run }
