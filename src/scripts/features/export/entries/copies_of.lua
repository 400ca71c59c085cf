-- Reads every copy of some ids, about a megabyte at a time. Returns {records, the next cursor or ""}.
local records = require("store.records")

local PAGE_BYTES = 1024 * 1024

---@param call jobq.script.Call
---@param cursor string
---@param ... string
local function run(call, cursor, ...)
  local ids, found, bytes = { ... }, {}, 0
  for i = tonumber(cursor) or 1, #ids do
    if bytes > PAGE_BYTES then
      return { found, string.format("%d", i) }
    end
    for _, copy in ipairs(records.copies(call, ids[i])) do
      if not copy.is_stopping then
        found[#found + 1] = copy.record
        for _, text in ipairs(copy.record[3]) do
          bytes = bytes + #text
        end
      end
    end
  end
  return { found, "" }
end

return { mode = "read", run = run }
