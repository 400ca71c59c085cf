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
