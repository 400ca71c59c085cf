-- Stores a checkpoint of a running job, on a full Redis too; see features/workflow/remember.lua.
local remember = require("features.workflow.remember")

return { mode = "change", run = remember.run }
