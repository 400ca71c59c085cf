-- Real servers and processes for a spec. `Lab.each()` in a describe block gives a lab that is fresh for every test,
-- and that stops whatever the test started, by pid. The files in lab/ have its other methods.
local Clock = require("spec.support.clock")
local Endpoint = require("jobq.net.endpoint")
local core = require("jobq.core")
local loader = require("spec.support.loader")
local process = require("jobq.process")
local files = require("spec.support.files")
local jobq = require("jobq")
local merged = require("spec.support.merged")
local testing = require("jobq.testing")
local url = require("jobq.util.url")

local Lab = merged(
  { read = files.read, write = files.write, eventually = require("spec.support.eventually") },
  (require("spec.support.lab.processes")),
  (require("spec.support.lab.proxies")),
  (require("spec.support.lab.workers"))
)
Lab.__index = Lab

--- A list for enqueue_many: jobs named "job", with `n` from 1 to `count`.
function Lab.numbered(count, options)
  local jobs = {}
  for i = 1, count do
    jobs[i] = { "job", { n = i }, options }
  end
  return jobs
end

--- The code of a call that has to fail, and its message.
function Lab.code(result, message, code)
  assert(result == nil, "the call succeeded")
  assert(type(message) == "string" and message ~= "", "the failure has no message")
  return code, message
end

--- One command to a server from jobq.testing.server. Returns the reply, or nil and a message.
function Lab.ask(server, ...)
  local endpoint = Endpoint.new(url.node(server.socket), server.login or {})
  local reply, failure = endpoint:ask({ ... }, core.now() + 30)
  endpoint:close()
  return reply, failure and failure.message
end

function Lab.new()
  return setmetatable({}, Lab):open()
end

function Lab:open()
  self.dir, self.cleanups, self.logs, self.files = assert(process.temp_dir()), {}, {}, 0
  return self
end

function Lab:close()
  for i = #self.cleanups, 1, -1 do
    self.cleanups[i]()
  end
  process.wait(process.spawn({ "rm", "-rf", self.dir }))
  for field in pairs(self) do
    self[field] = nil
  end
end

--- Pass busted's before_each and after_each. With `bare`, no Redis is started; else it is `lab.server`, with
--- `lab.client` and `lab.q`, the queue "q".
function Lab.each(before_each, after_each, bare)
  local lab = setmetatable({}, Lab)
  before_each(function()
    lab:open()
    if not bare then
      lab:use(lab:start_server())
    end
  end)
  after_each(function()
    lab:close()
  end)
  return lab
end

--- The same, with a server whose clock is `lab.clock`.
function Lab.each_with_clock(before_each, after_each)
  local lab = Lab.each(before_each, after_each, true)
  before_each(function()
    lab:use_clock()
  end)
  return lab
end

function Lab:use_clock()
  self.clock = Clock.new(self)
  self:use(self:start_server(nil, self.clock.command))
end

function Lab:defer(cleanup)
  table.insert(self.cleanups, cleanup)
end

function Lab:start_server(config, command)
  local server = testing.server({ config = loader.config(config), command = command })
  self:defer(function()
    server:stop()
  end)
  return server
end

function Lab:use(server)
  self.server = server
  self.client = self:connect()
  self.q = self.client:queue("q")
end

--- A client whose log goes to `lab.logs`. The long timeout keeps a busy machine from failing a test.
function Lab:connect(options)
  local logs, defaults = self.logs, { url = self.server and self.server.url, timeout = 20 }
  function defaults.log(level, message)
    logs[#logs + 1] = level .. ": " .. message
  end
  local client = jobq.new(merged(defaults, options))
  self:defer(function()
    client:close()
  end)
  return client
end

function Lab:logged()
  return table.concat(self.logs, "\n")
end

function Lab:redis(...)
  local reply, message = Lab.ask(self.server, ...)
  assert(reply ~= nil, message)
  return reply
end

function Lab:keys(pattern)
  local keys = self:redis("KEYS", pattern)
  table.sort(keys)
  return keys
end

--- Redis's clock.
function Lab:now()
  local time = self:redis("TIME")
  return time[1] + time[2] / 1e6
end

--- Runs what is ready on queue "q" in this process. Returns the names or ids that `handler` was called for.
function Lab:drain(handler, run_options)
  local ids, worker = {}, self.client:worker({ queues = { "q" } })
  worker:handle("*", function(args, job)
    ids[#ids + 1] = job.id
    if handler then
      return handler(args, job, worker)
    end
  end)
  assert(worker:run(run_options or { burst = true }))
  return ids
end

function Lab:path(suffix)
  self.files = self.files + 1
  return ("%s/%d%s"):format(self.dir, self.files, suffix or "")
end

--- Waits until a field of the queue's stats, or of its totals, has a value. Returns the stats.
function Lab:await_stat(field, value, queue)
  return Lab.eventually(function()
    local stats, message = (queue or self.q):stats()
    local found = stats and (stats[field] or stats.totals[field])
    return found == value and stats, message or field .. " is " .. tostring(found)
  end, 60)
end

return Lab
