-- A queue with every limit. It is offered more than they allow, and its jobs take a while, so that each one is reached.
local limited = { queue = "limited", share = 1, most = 40 }

limited.settings = {
  concurrency = 6,
  rate = { 30, 1 },
  max_waiting = 60,
  group_concurrency = 2,
  group_rate = { 8, 1 },
  group_max_waiting = 15,
}

function limited.new_job(feed, args, options)
  local random = feed.random
  if random:pick(4) > 1 then
    options.group = "host" .. random:pick(random:pick(6))
  end
  args.sleep = random:pick(30) / 1000
  if random:pick(20) == 1 then
    args.trouble = "fail"
  end
end

return limited
