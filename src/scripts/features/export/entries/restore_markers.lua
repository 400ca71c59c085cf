-- Writes endless markers, whose ids and enqueue times are its arguments in turn. One that is endless already stays.
local marker = require("store.marker")
local meta = require("store.meta")

---@param call jobq.script.Call
---@param ... string
local function run(call, ...)
  local words = { ... }
  meta.touch(call)
  for i = 1, #words, 2 do
    marker.restore(call, words[i], words[i + 1])
  end
  return 1
end

return { mode = "add", opens = "existing", run = run }
