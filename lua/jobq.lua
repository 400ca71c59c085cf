-- jobq: a Redis job queue. docs/api.md is the reference; modules that it does not name are internal.
local Client = require("jobq.client")
local core = require("jobq.core")
local outcome = require("jobq.worker.outcome")
local runtime = require("jobq.runtime")

return {
  new = Client.new,
  fatal = outcome.fatal,
  later = outcome.later,
  throttle = outcome.throttle,
  retry = outcome.retry,
  outcome = outcome.name,
  sleep = runtime.sleep,
  null = core.null,
  version = "0.3.0",
} --[[@as jobq.api.Module]]
