-- How every script on a partition starts and ends.
local partition = require("lib.partition")

local script = {}

--- Makes the hash `running` complete. That can write, so a script that a full Redis has to refuse calls it later.
function script.index_old_claims()
  if partition.unindexed then
    require("lib.unindexed_claims")()
  end
end

---@param options? {must_exist: boolean}
function script.open(options)
  partition.open(options)
  script.index_old_claims()
end

--- Fails while the queue's partitions are being changed, unless the call has been applied before.
---@param receipt? string its key
function script.refuse_if_frozen(receipt)
  local frozen = partition.settings.frozen
  if frozen and frozen * 1000 > require("lib.clock").now and not (receipt and redis.call("EXISTS", receipt) == 1) then
    error("TRYAGAIN the queue's partitions are being changed", 0)
  end
end

--- Makes the first write of a script that adds jobs. That write needs memory, so a full Redis refuses the script here.
---@param receipt string its key
---@param life string milliseconds
---@return any reply nil if the script is to go on; else the first call's reply, or the refusal
function script.take_receipt(receipt, life)
  local is_first = redis.pcall("SET", receipt, "", "NX", "PX", life)
  if not is_first or is_first.err then
    -- A WAIT after this script needs a write to wait for, which is why the receipt's life is set again.
    return redis.call("PEXPIRE", receipt, life) == 1 and redis.call("GET", receipt) or is_first
  end
  script.index_old_claims()
end

--- Returns "ok", or "posted" if the script leaves messages for the client to deliver.
---@return string
function script.success()
  return (partition.write_families or partition.has_posted) and "posted" or "ok"
end

function script.close()
  if partition.write_groups then
    partition.write_groups()
  end
  if partition.write_families then
    partition.write_families()
  end
  require("lib.totals").write()
  require("lib.wakeup").write()
end

return script
