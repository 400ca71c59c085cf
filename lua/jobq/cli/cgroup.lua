-- The processor limit of a control group, which is how containers and systemd's CPUQuota set one.
local read_file = require("jobq.util.read_file")

local cgroup = {}

local ROOT = "/sys/fs/cgroup"

--- Returns the tightest limit of a group and those above it, in cores, rounded up.
---@param group? string its path
---@param read_limit fun(group: string): string? gives "QUOTA PERIOD"
---@return number
local function tightest(group, read_limit)
  local cores = math.huge
  while group do
    local quota, period = (read_limit(group) or ""):match("^(%d+)%s+(%d+)")
    if quota then
      cores = math.min(cores, math.ceil(quota / period))
    end
    group = group:match("^(.*)/")
  end
  return cores
end

---@param group string
---@return string?
local function read_version_2(group)
  return (read_file(ROOT .. group .. "/cpu.max"))
end

---@param group string
---@return string?
local function read_version_1(group)
  for _, controller in ipairs({ "/cpu", "/cpu,cpuacct" }) do
    local quota = read_file(ROOT .. controller .. group .. "/cpu.cfs_quota_us")
    if quota then
      return quota .. " " .. (read_file(ROOT .. controller .. group .. "/cpu.cfs_period_us") or "")
    end
  end
end

---@return number cores math.huge if there is no limit
function cgroup.cpu_limit()
  local lines = "\n" .. (read_file("/proc/self/cgroup") or "")
  local of_version_1 = lines:match("\n%d+:[^:\n]*%f[%w]cpu%f[%W][^:\n]*:([^\n]*)")
  return math.min(
    tightest(lines:match("\n0::([^\n]*)") or "", read_version_2),
    tightest(of_version_1 or "", read_version_1)
  )
end

return cgroup
