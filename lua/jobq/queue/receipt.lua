-- Doing an operation on a queue once, however often it is asked for.
local receipts = require("jobq.storage.receipts")

local receipt = {}

---@param queue jobq.Queue
---@param token string
---@param operation fun(): table
function receipt.once(queue, token, operation)
  return receipts.once(queue._partitions, token, operation)
end

---@param queue jobq.Queue
---@param token string
function receipt.read(queue, token)
  return receipts.read(queue._partitions, token)
end

return receipt
