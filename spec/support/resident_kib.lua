-- A process's resident memory, as Linux reports it.
local files = require("spec.support.files")

--- `field` is "VmRSS" for the memory now, or "VmHWM" for its peak.
return function(pid, field)
  return tonumber(files.read("/proc/" .. pid .. "/status"):match(field .. ":%s*(%d+)"))
end
