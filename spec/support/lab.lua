-- Real servers and processes for a spec. `Lab.each()` in a describe block gives a lab that is fresh for every test,
-- and that stops whatever the test started, by pid.
local Endpoint = require("jobq.net.endpoint")
local core = require("jobq.core")
local jobq = require("jobq")
local testing = require("jobq.testing")
local url = require("jobq.util.url")

local Lab = { LUA = jit and "luajit" or "lua5.4" }
Lab.__index = Lab

function Lab.read(path)
  local file = io.open(path, "rb")
  local text = file and file:read("*a") or ""
  return file and file:close() and text or ""
end

function Lab.write(path, text)
  local file = assert(io.open(path, "wb"))
  file:write(text)
  file:close()
  return path
end

--- Polls until `probe` gives a true value, and returns that.
function Lab.eventually(probe, seconds)
  local deadline = core.now() + (seconds or 30)
  while true do
    local value, why = probe()
    if value then
      return value
    elseif core.now() > deadline then
      error("did not happen in time" .. (why and ": " .. tostring(why) or ""), 2)
    end
    core.sleep(0.01)
  end
end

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

local Process = {}
Process.__index = Process

function Process:output()
  return Lab.read(self.log)
end

function Process:signal(name)
  assert(not self.how and core.kill(self.pid, name))
end

function Process:ended()
  if not self.how then
    self.how, self.status = core.reap(self.pid)
  end
  return self.how
end

--- Returns "exit" and the status, or "signal" and its number.
function Process:wait(seconds)
  Lab.eventually(function()
    return self:ended(), self:output()
  end, seconds or 60)
  return self.how, self.status
end

function Process:kill()
  if not self:ended() then
    core.kill(self.pid, "KILL")
    self.how, self.status = core.reap(self.pid, true)
  end
end

function Lab.new()
  return setmetatable({}, Lab):open()
end

function Lab:open()
  self.dir, self.cleanups, self.logs, self.files = assert(core.temp_dir()), {}, {}, 0
  return self
end

function Lab:close()
  for i = #self.cleanups, 1, -1 do
    self.cleanups[i]()
  end
  core.reap(core.spawn({ "rm", "-rf", self.dir }), true)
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

function Lab:defer(cleanup)
  table.insert(self.cleanups, cleanup)
end

function Lab:start_server(config)
  local server = testing.server({ config = config })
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
  local logs, merged = self.logs, { url = self.server and self.server.url, timeout = 20 }
  function merged.log(level, message)
    logs[#logs + 1] = level .. ": " .. message
  end
  for name, value in pairs(options or {}) do
    merged[name] = value
  end
  local client = jobq.new(merged)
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

--- Starts a program. Its standard output and error are `process:output()`.
function Lab:spawn(argv)
  local process = setmetatable({ log = self:path(".log") }, Process)
  process.pid = assert(core.spawn(argv, process.log))
  self:defer(function()
    process:kill()
  end)
  return process
end

--- Runs a shell command to its end. Returns its output and its exit status.
function Lab:shell(command, seconds)
  local process = self:spawn({ "/bin/sh", "-c", command })
  local how, status = process:wait(seconds)
  return process:output(), how == "exit" and status or 128 + status
end

local PRELUDE = [[
local jobq, core, URL, DIR = require("jobq"), require("jobq.core"), %q, %q
local ledger = assert(io.open(DIR .. "/ledger", "a"))
local function note(...) ledger:write(table.concat({ ... }, " ") .. "\n") ledger:flush() end
local function await(gate) while not os.rename(DIR .. "/" .. gate, DIR .. "/" .. gate) do core.sleep(0.005) end end
]]

--- Runs Lua source in a process of its own, on this runtime. The source sees `jobq`, `core`, `URL`, `note(...)`,
--- which adds a line to `lab:notes()`, and `await(gate)`, which blocks until `lab:release(gate)`.
function Lab:lua(source, server_url)
  local prelude = PRELUDE:format(server_url or self.server and self.server.url or "", self.dir):gsub("\n", " ")
  return self:spawn({ Lab.LUA, Lab.write(self:path(".lua"), prelude .. source) })
end

--- A worker process on queue "q". `body` is its handler's, which sees `args`, `job` and `worker`.
--- Options: `lease`, `grace`, `url`, `timeout`, and as Lua source `setup` and `run`.
function Lab:worker(body, options)
  options = options or {}
  local source = [[
    local client = jobq.new({ url = URL, timeout = %g })
    local worker = client:worker({ queues = { "q" }, lease = %g, grace = %g })
    worker:handle("*", function(args, job) %s end)
    %s
    note("ran", assert(worker:run(%s)))
  ]]
  local timeout, lease, grace = options.timeout or 2, options.lease or 15, options.grace or 25
  return self:lua(source:format(timeout, lease, grace, body, options.setup or "", options.run or ""), options.url)
end

function Lab:release(gate)
  Lab.write(self.dir .. "/" .. gate, "")
end

--- The lines noted so far; with `word`, the rest of those that start with it.
function Lab:notes(word)
  local notes = {}
  for line in Lab.read(self.dir .. "/ledger"):gmatch("([^\n]*)\n") do
    notes[#notes + 1] = not word and line or line:sub(1, #word + 1) == word .. " " and line:sub(#word + 2) or nil
  end
  return notes
end

--- Waits until `count` lines start with `word`, and returns the rest of each.
function Lab:await_notes(word, count, seconds)
  return Lab.eventually(function()
    local notes = self:notes(word)
    return #notes >= (count or 1) and notes, ("%d notes of '%s'"):format(#notes, word)
  end, seconds)
end

--- Waits until a field of the queue's stats, or of its totals, has a value. Returns the stats.
function Lab:await_stat(field, value, queue)
  return Lab.eventually(function()
    local stats, message = (queue or self.q):stats()
    local found = stats and (stats[field] or stats.totals[field])
    return found == value and stats, message or field .. " is " .. tostring(found)
  end, 60)
end

--- A proxy in front of a server's port: see spec/support/proxy.lua. It has `url`, `port`, `order(line)` and `cuts()`.
function Lab:proxy(port)
  local orders = Lab.write(self:path(".orders"), "")
  local process = self:spawn({ "lua5.4", "spec/support/proxy.lua", tostring(port or self.server.port), orders })
  local function said(pattern)
    return select(2, process:output():gsub(pattern, ""))
  end
  local proxy, given = { process = process }, 0
  proxy.port = tonumber(Lab.eventually(function()
    return process:output():match("^port (%d+)\n")
  end))
  proxy.url = "redis://127.0.0.1:" .. proxy.port
  function proxy.order(line)
    local file = assert(io.open(orders, "a"))
    file:write(line, "\n")
    file:close()
    given = given + 1
    Lab.eventually(function()
      return said("ordered\n") == given
    end)
  end
  function proxy.cuts()
    return said("cut\n")
  end
  return proxy
end

return Lab
