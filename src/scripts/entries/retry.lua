-- Revives an id's dead copy. Returns "ok", "not_found" or "conflict".
local revive = require("transitions.revive")

return { mode = "change", receipt = true, run = revive.id }
