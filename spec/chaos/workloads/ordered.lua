-- A queue of ordered groups, whose heads fail, are put off and are throttled. A group has one producer, so the order
-- of its enqueues is known.
local ordered = { queue = "ordered", share = 0.2, settings = { ordered = true } }

local GROUPS, TROUBLE_ONE_IN = 40, 20

function ordered.new_job(feed, args, options)
  local random = feed.random
  -- The low numbers come up most, so some groups have a backlog while others come and go.
  options.group, options.priority = feed.name .. ":" .. random:pick(random:pick(feed.groups or GROUPS)), random:pick(3)
  args.trouble = random:pick(TROUBLE_ONE_IN) == 1 and random:one_of({ "fail", "retry", "later", "throttle" }) or nil
end

return ordered
