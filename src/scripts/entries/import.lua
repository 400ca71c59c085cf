-- Stores jobs of `jobq import`. Each leaves a note for a day, so that a second import does not add it again even if it
-- has run since. Returns a letter for each.
local enqueue = require("transitions.enqueue")
local import = require("transitions.import")
local key_types = require("store.key_types")
local letters = require("jobq.protocol.letters")
local requests = require("transitions.requests")

local NOTE_LIFE = "86400000"
local NUMBERS = { "failures", "run_at", "expires", "deadline", "ended" }

---@param call jobq.script.Call
---@param packed string a MessagePack array: {ending, fields}, the result or false, the id, the header, and the job's
--- fields and values
---@return jobq.script.Imported
local function to_request(call, packed)
  local items = cmsgpack.unpack(packed)
  local fields = items[1].fields
  for _, name in ipairs(NUMBERS) do
    fields[name] = fields[name] and tonumber(fields[name])
  end
  local request = requests.new(call, items[3], items[4], items, 5) --[[@as jobq.script.Imported]]
  request.restored = fields
  request.ending = items[1].ending
  request.result = items[2] or nil
  return request
end

---@param call jobq.script.Call
---@param how string "again" to ignore the notes, or "once"
---@param ... string the jobs
local function check(call, how, ...)
  local batch = {}
  for i, packed in ipairs({ ... }) do
    batch[i] = to_request(call, packed)
    call:need_features_of(batch[i].restored)
  end
  enqueue.check(call, batch)
  key_types.check(call)
  return batch, how == "again"
end

---@param call jobq.script.Call
---@param batch jobq.script.Imported[]
---@param ignores_notes boolean
local function run(call, batch, ignores_notes)
  local statuses = {}
  for i, request in ipairs(batch) do
    local note = call.keys.imported .. redis.sha1hex((request.restored.at or "") .. " " .. request.id):sub(1, 24)
    if not ignores_notes and redis.call("EXISTS", note) == 1 then
      statuses[i] = letters.IMPORT_STATUS.repeated
    else
      statuses[i] = import.job(call, request)
    end
    if statuses[i] == letters.STATUS.queued or statuses[i] == letters.STATUS.duplicate then
      redis.call("SET", note, "1", "PX", NOTE_LIFE)
    end
  end
  return table.concat(statuses)
end

return { mode = "add", opens = "existing", receipt = true, check = check, run = run }
