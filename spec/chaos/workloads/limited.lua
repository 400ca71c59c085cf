-- A queue with every limit. It is offered more than they allow, and its jobs take a while, so that each one is reached.
local merged = require("spec.support.merged")

local limited = { queue = "limited", share = 1, most = 40 }

limited.format_1 = { concurrency = 6, rate = { 30, 1 }, max_waiting = 60 }
limited.settings = merged(limited.format_1, { group_concurrency = 2, group_rate = { 8, 1 }, group_max_waiting = 15 })

function limited.new_job(feed, args, options)
  local random = feed.random
  options.group = feed.format == 2 and random:pick(4) > 1 and "host" .. random:pick(random:pick(6)) or nil
  args.sleep, args.trouble = random:pick(30) / 1000, random:pick(20) == 1 and "fail" or nil
end

return limited
