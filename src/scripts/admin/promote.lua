-- Makes the delayed copies of ids due now. ARGV: schema, token, the receipt's life, then the ids.
-- Returns the number promoted. For one id that has no delayed copy, it returns the state of its newest or "not_found".
local followups = require("lib.followups")
local jobs = require("lib.jobs")
local promote = require("lib.promote")

return require("lib.once")(function()
  local count = 0
  for i = 4, #ARGV do
    count = count + ((promote(followups.get(ARGV[i])) or promote(jobs.live(ARGV[i]))) and 1 or 0)
  end
  if count > 0 or #ARGV > 4 then
    return count
  end
  return select(2, require("lib.records").newest(ARGV[4])) or "not_found"
end)
