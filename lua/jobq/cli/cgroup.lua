-- The processor limit of a control group (version 2), which is how containers and systemd's CPUQuota set one.
local read_file = require("jobq.util.read_file")

local cgroup = {}

--- The tightest `cpu.max` of this process's group and those above it, in cores, rounded up.
---@return number cores math.huge if there is no limit
function cgroup.cpu_limit()
  local group = ("\n" .. (read_file("/proc/self/cgroup") or "")):match("\n0::([^\n]*)") or ""
  local cores = math.huge
  while group do
    local quota, period = (read_file("/sys/fs/cgroup" .. group .. "/cpu.max") or ""):match("^(%d+) (%d+)")
    if quota then
      cores = math.min(cores, math.ceil(quota / period))
    end
    group = group:match("^(.*)/")
  end
  return cores
end

return cgroup
