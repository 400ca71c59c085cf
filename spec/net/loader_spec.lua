-- How jobq's code gets into Redis: as a library of functions where that is possible, and else as a script.
local Lab = require("spec.support.lab")
local abilities = require("jobq.inspect.abilities")
local grant = require("spec.support.grant")
local loader = require("spec.support.loader")
local servers = require("spec.support.servers")
local tour = require("spec.support.tour")

describe("jobq's code", function()
  local lab = Lab.each(before_each, after_each)

  local function count_calls(command)
    local calls, refused = (servers.info(lab.server, "commandstats", "cmdstat_" .. command) or ""):match(
      "^calls=(%d+).*failed_calls=(%d+)"
    )
    return (calls or 0) - (refused or 0)
  end

  local function libraries()
    local names = {}
    for i, listed in ipairs(lab:redis("FUNCTION", "LIST")) do
      names[i] = listed[2]
    end
    table.sort(names)
    return names
  end

  local function add_library(name)
    local source = "#!lua name=%s\nredis.register_function('%s_f', function() end)"
    lab:redis("FUNCTION", "LOAD", source:format(name, name))
  end

  local function as_user()
    return lab:connect({ url = (lab.server.url:gsub("//", "//jobq:s3cret@")) })
  end

  local function with_functions(name, test)
    it(name, function()
      if not loader.has_functions(lab.server) then
        return pending("this server has no functions")
      end
      test()
    end)
  end

  with_functions("runs as one library of functions", function()
    tour(lab.client, "one")
    assert.equal(1, #libraries())
    assert.equal(0, count_calls("evalsha"))
    assert.same({ status = "ok", message = "jobq runs as a library of Redis Functions" }, abilities.loader(lab.client))
  end)

  it("runs as a script on a server without functions", function()
    lab:use(lab:start_server({ ["rename-command FCALL"] = loader.has_functions(lab.server) and '""' or nil }))
    tour(lab.client, "one")
    assert.is_true(count_calls("evalsha") > 0)
    assert.matches("through EVALSHA.*Functions need Redis 7", abilities.loader(lab.client).message)
  end)

  for _, denied in ipairs({ "-fcall -function", "-function" }) do
    with_functions("runs as a script for a user with " .. denied .. ", who asks only once", function()
      grant(lab.server)
      for rule in denied:gmatch("%S+") do
        lab:redis("ACL", "SETUSER", "jobq", rule)
      end
      local client = as_user()
      assert(client:queue("q"):enqueue("job"))
      lab:redis("ACL", "LOG", "RESET")
      for n = 1, 20 do
        assert(client:queue("q"):enqueue("job", { n = n }))
      end
      assert.same({}, lab:redis("ACL", "LOG"))
      tour(client, "one")
      assert.equal(0, count_calls("fcall"))
      assert.matches("+fcall +function|load", abilities.loader(client).message, 1, true)
    end)
  end

  with_functions("is loaded on a full Redis, whose workers then drain it", function()
    assert(lab.q:enqueue_many(Lab.numbered(5)))
    loader.flush(lab.server)
    lab:redis("CONFIG", "SET", "maxmemory", 1)
    lab:use(lab.server)
    assert.equal("full", (Lab.code(lab.q:enqueue("job"))))
    assert.equal(5, #lab:drain())
  end)

  it("gives an enqueue its first answer although Redis has filled up since the reply was lost", function()
    assert(lab.q:enqueue("first"))
    local proxy = lab:proxy()
    local source = [[
      local q = jobq.new({ url = %q, timeout = 30 }):queue("q")
      assert(q:enqueue("second"))
      note("ready", "")
      await("go")
      note("status", select(2, q:enqueue("needle", {}, { dedup = false })))
    ]]
    local producer = lab:lua(source:format(proxy.url))
    lab:await_notes("ready")
    proxy.order("drop needle")
    proxy.order("refuse_after_cut")
    lab:release("go")
    lab:await_stat("waiting", 3)
    lab:redis("CONFIG", "SET", "maxmemory", 1)
    proxy.order("accept")
    assert.same({ "queued" }, lab:await_notes("status"), producer:output())
    assert.same({ 1, 3 }, { proxy.cuts(), lab.q:stats().waiting })
  end)

  with_functions("leaves a bounded number of other releases' libraries, and all of other programs'", function()
    add_library("other")
    add_library("jobq_of_a_user")
    for digit = 1, 4 do
      add_library("jobq_" .. tostring(digit):rep(12))
    end
    assert(lab.q:enqueue("job"))
    local left = table.concat(libraries(), " ")
    assert.equal(3, #libraries(), left)
    assert.matches("jobq_of_a_user other$", left)
  end)

  with_functions("keeps nothing of one partition's call for another's", function()
    local paused, limited = lab.client:queue("paused"), lab.client:queue("limited")
    assert(paused:pause())
    assert(limited:configure({ max_waiting = 1 }))
    for n = 1, 3 do
      assert(paused:enqueue("job", { n = n }, { group = "g" }))
      assert.equal(n == 1, limited:enqueue("job", { n = n }) ~= nil)
      assert(lab.q:enqueue("job", { n = n }))
    end
    assert.equal(3, #lab:drain())
    assert.equal("1 namespaced 1", lab:redis("HGET", "jobq:{q}:meta", "shape"))
  end)
end)
