-- The figures behind the metrics: q:stats with the histograms beside it, and the names of the totals.
local stats = require("jobq.queue.stats")

return { TOTALS = stats.TOTALS, measure = stats.measure, by_name = stats.by_name }
