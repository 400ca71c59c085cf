-- jobq limiters.
local exit = require("jobq.cli.exit")
local jobq = require("jobq")
local output = require("jobq.cli.output")
local read_limiters = require("jobq.inspect.limiters")
local values = require("jobq.cli.values")

local limiters = {}

function limiters.describe(command)
  command:option("--limit", "At most this many keys.", "50"):argname("<n>"):convert(values.whole(1, 1000))
  output.describe(command)
end

function limiters.run(args, options)
  local found, totals, rows = exit.unless(read_limiters(jobq.new(options), args.limit)), {}, {}
  for i, each in ipairs(found.limiters) do
    totals[i] = { each.limiter, each.held, each.waiting, each.granted, each.waits }
  end
  for i, each in ipairs(found.keys) do
    local throttled = each.throttled_until and output.time(each.throttled_until) or "-"
    rows[i] = { each.limiter, output.clip(each.key or "-", 80), each.held, each.waiting, throttled }
  end
  output.listing(args, found, { "LIMITER", ">HELD", ">WAITING", ">GRANTED", ">WAITS" }, totals, "No limiter was used.")
  if rows[1] and not args.json then
    output.labelled_table("busiest", { "LIMITER", "KEY", ">HELD", ">WAITING", "THROTTLED UNTIL" }, rows)
  end
end

return limiters
