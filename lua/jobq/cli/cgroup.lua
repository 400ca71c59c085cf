-- The processor limit of a control group (version 2), which is how containers and systemd's CPUQuota set one.
local cgroup = {}

---@param path string
---@return string
local function read(path)
  local file = io.open(path)
  local text = file and file:read("*a")
  return file and file:close() and text or ""
end

--- The tightest `cpu.max` of this process's group and those above it, in cores, rounded up.
---@return number cores math.huge if there is no limit
function cgroup.cpu_limit()
  local group, cores = ("\n" .. read("/proc/self/cgroup")):match("\n0::([^\n]*)") or "", math.huge
  while group do
    local quota, period = read("/sys/fs/cgroup" .. group .. "/cpu.max"):match("^(%d+) (%d+)")
    cores = quota and math.min(cores, math.ceil(quota / period)) or cores
    group = group:match("^(.*)/")
  end
  return cores
end

return cgroup
