-- For tests: a private Redis and ways to run and empty it; and handlers and enqueues without any Redis.
local call = require("jobq.testing.call")

return {
  server = require("jobq.testing.server"),
  drain = require("jobq.testing.drain"),
  reset = require("jobq.testing.reset"),
  client = require("jobq.testing.client"),
  call = call.one,
  call_batch = call.batch,
} --[[@as jobq.api.Testing]]
