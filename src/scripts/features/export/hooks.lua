-- These hooks are on only while an export reads the queue.
local journal = require("features.export.journal")

---@type jobq.script.Hooks
local on = {}

function on.entered(call, move)
  if move.from ~= "new" and call.settings.exports then
    journal.note(call, move.ids)
  end
end

function on.upkeep(call)
  journal.update_names(call)
end

return on
