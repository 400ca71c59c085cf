-- Removes an id's dead copy and its kept record. Returns "ok" or a feature's word in its place, "not_found", or
-- "conflict" if the id has only a live copy.
local dead = require("store.dead")
local kept = require("store.kept")
local move = require("transitions.move")
local records = require("store.records")
local remove = require("transitions.remove")

---@param call jobq.script.Call
---@param id string
local function run(call, id)
  local dead_copy, record = dead.read(call, id), kept.read(call, id)
  if not (dead_copy or record) then
    return records.newest(call, id) and "conflict" or "not_found"
  end
  if dead_copy then
    remove.dead_with_markers(call, { id })
  end
  move.copies(call, { record }, { from = "kept", to = "removed" })
  return call:ask("success") or "ok"
end

return { mode = "change", receipt = true, run = run }
