-- An app for the jobq command:
--   jobq work examples/app.lua
--   jobq enqueue reports render '{"user": 42}' --wait
local jobq = require("jobq")

-- With no options, the client takes the command's: --url, --prefix and the others.
local worker = jobq.new():worker({ queues = { "reports" } })

worker:handle("render", function(args, job)
  if not args.user then
    return jobq.fatal("no user given")
  end
  job:progress("rendering")
  return { report = "the report of user " .. tostring(args.user) }
end)

return worker
