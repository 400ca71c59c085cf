-- Connecting, with the same expectations in each runtime.
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local dns_server = require("spec.support.dns")
local socket = require("socket")

-- Enqueues up to so many times, and gives the last answer.
local ENQUEUE = [[
local q, code, message = jobq.new({ url = %q, timeout = %g }):queue("q"), nil, nil
for _ = 1, %d do
  message, code = select(2, q:enqueue("job", {}, { dedup = false }))
  if not code then break end
end
return code and code .. ": " .. message or message
]]
local IN_CQUEUES = [[local loop, said = require("cqueues").new()
assert(loop:wrap(function() said = (function() %s end)() end):loop()) io.write(said)]]

-- The mounts are private to the new namespace. Names are looked up in the file alone, so no query leaves the machine.
local WITH_HOSTS = 'mount --bind "$0/hosts" /etc/hosts && mount --bind "$0/nsswitch" /etc/nsswitch.conf && exec "$@"'

for _, runtime in ipairs({ "blocking", "cqueues", jit and "nginx" or nil }) do
  describe("a connection of the runtime " .. runtime, function()
    local lab = Lab.each(before_each, after_each)

    --- Runs Lua source where the name redis.test has some addresses, and returns its result.
    local function run(source, addresses)
      if runtime == "nginx" then
        local dns = dns_server(lab)
        dns.answer(addresses or {})
        return Nginx.start(lab, { http = dns.directive }):run(source)
      end
      Lab.write(lab.dir .. "/nsswitch", "hosts: files\n")
      Lab.write(lab.dir .. "/hosts", addresses and table.concat(addresses, " redis.test\n") .. " redis.test\n" or "")
      local command = { "env", "RESOLV_MULTI=on", "unshare", "--map-root-user", "--mount" }
      table.move({ "sh", "-c", WITH_HOSTS, lab.dir, Lab.LUA }, 1, 5, #command + 1, command)
      local wrapper = runtime == "cqueues" and IN_CQUEUES or "io.write((function() %s end)())"
      local process = lab:lua(wrapper:format(source), command)
      process:wait()
      return process:output()
    end

    local function enqueue(url, timeout, addresses)
      local tries = runtime == "nginx" and addresses and 40 or 1 -- nginx takes one of the addresses at random.
      return run(ENQUEUE:format(url, timeout, tries), addresses)
    end

    local function by_name()
      return "redis://redis.test:" .. lab.server.port
    end

    local function hold_port(is_silent)
      local holder = socket.tcp4()
      assert(holder:bind("127.0.0.2", lab.server.port))
      local filler = is_silent and assert(holder:listen(0) and socket.connect("127.0.0.2", lab.server.port))
      lab:defer(function()
        holder:close()
        return filler and filler:close()
      end)
    end

    it("reaches a socket, an address and a name", function()
      assert.equal("queued", enqueue("unix://" .. lab.server.socket, 10))
      assert.equal("queued", enqueue("redis://127.0.0.1:" .. lab.server.port, 10))
      assert.equal("queued", enqueue(by_name(), 10, { "127.0.0.1" }))
    end)

    it("reaches a name's second address if the first refuses", function()
      hold_port(false)
      assert.equal("queued", enqueue(by_name(), 10, { "127.0.0.2", "127.0.0.1" }))
    end)

    it("reaches it if the first is silent", function()
      hold_port(true)
      assert.equal("queued", enqueue(by_name(), 1, { "127.0.0.2", "127.0.0.1" }))
    end)

    it("is unavailable, with the cause, if nobody answers", function()
      local address = "redis://127.0.0.2:" .. lab.server.port
      assert.matches("^unavailable: cannot connect to Redis at 127.0.0.2:%d+: .*refused", enqueue(address, 0.3))
      assert.matches("^unavailable: cannot connect to Redis at redis.test", enqueue(by_name(), 0.3))
      assert.matches("^unavailable: .*[Nn]o such file", enqueue("unix://" .. lab:path(), 0.3))
      hold_port(true)
      assert.matches("^unavailable: cannot connect .*timeout", enqueue(address, 0.3))
    end)

    it("names the limit when there is no descriptor to spare, and works once there is", function()
      local source = [[
        local files, q = {}, jobq.new({ url = "redis://127.0.0.1:%d", timeout = 0.3 }):queue("q")
        for _, name in ipairs({ "jobq.runtime.cqueues", ngx and "jobq.storage.pipeline" }) do pcall(require, name) end
        repeat files[#files + 1] = io.open("/dev/null") or false until not files[#files]
        local _, message, code = q:stats()
        for _, file in ipairs(files) do local _ = file and file:close() end
        return ("%%s: %%s; %%s"):format(code, message, tostring(q:stats().waiting))
      ]]
      assert.matches(
        "^unavailable: .*limit of open files is %d+: see ulimit %-n%); 0$",
        run(source:format(lab.server.port))
      )
    end)
  end)
end

describe("under cqueues", function()
  local lab = Lab.each(before_each, after_each)

  it("the name is looked up by the system's resolver, which other coroutines do not wait for", function()
    local cqueues, core = require("cqueues"), require("jobq.core")
    local loop, begin_lookup, lookups, statuses = cqueues.new(), core.begin_lookup, 0, {}
    lab:defer(function()
      core.begin_lookup = begin_lookup
    end)
    function core.begin_lookup(host)
      lookups = lookups + 1
      return begin_lookup(host)
    end
    local q = lab:connect({ url = "redis://localhost:" .. lab.server.port }):queue("q")
    for n = 1, 50 do
      loop:wrap(function()
        statuses[select(2, q:enqueue("job", { n = n }))] = true
      end)
    end
    assert(loop:loop())
    assert.same({ { queued = true }, true }, { statuses, lookups > 0 })
  end)

  it("each step runs once when handlers hold all the descriptors, and the log names the limit", function()
    assert(lab.q:enqueue_many(Lab.numbered(1100, { attempts = 1 })))
    local body = [[
      local file = io.open("/dev/null")
      jobq.sleep(0.5)
      job:step("once", function() io.write("step ", args.n, "\n") end)
      jobq.sleep(0.5)
      return file and file:close()
    ]]
    local worker = lab:worker(body, {
      concurrency = 1100,
      client = { url = "redis://localhost:" .. lab.server.port },
      interpreter = { "sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", Lab.LUA },
      run = "{ burst = true }",
    })
    assert.same({ "exit", 0 }, { worker:wait() })
    assert.same({ 1100, 1100 }, { lab.q:stats().totals.done, select(2, worker:output():gsub("step %d+\n", "")) })
    assert.matches("the limit of open files is 1024", worker:output())
  end)
end)
