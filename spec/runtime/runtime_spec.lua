local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local core = require("jobq.core")
local runtime = require("jobq.runtime")
local socket = require("socket")

describe("a runtime", function()
  local lab = Lab.each(before_each, after_each)

  it("gives a task's result or error, outside nginx", function()
    local current = runtime.current()
    assert.same({ true, 2 }, { current.wait(current.spawn(math.max, 1, 2)) })
    assert.same({ false, "no" }, { current.wait(current.spawn(error, "no", 0)) })
  end)

  it("runs tasks side by side and cancels one, in nginx", function()
    local ended = Nginx.start(lab):run([[
      local current, ended = require("jobq.runtime").current(), {}
      local function task(name, seconds) current.sleep(seconds) ended[#ended + 1] = name return name end
      local slow, cancelled = current.spawn(task, "slow", 0.2), current.spawn(task, "cancelled", 0.1)
      current.spawn(task, "fast", 0)
      current.cancel(cancelled)
      assert(select(2, current.wait(slow)) == "slow")
      return ended
    ]])
    assert.same({ "fast", "slow" }, ended)
  end)

  describe("outside nginx, given a name with two addresses", function()
    local function enqueue_after(first)
      local resolve = core.resolve
      lab:defer(function()
        core.resolve = resolve
      end)
      function core.resolve(host)
        return host == "localhost" and { first, "127.0.0.1" } or resolve(host)
      end
      return lab:connect({ url = "redis://localhost:" .. lab.server.port, timeout = 4 }):queue("q"):enqueue("job")
    end

    local function bound()
      local holder = socket.tcp4()
      assert(holder:bind("127.0.0.2", lab.server.port))
      lab:defer(function()
        holder:close()
      end)
      return holder
    end

    it("tries the second if the first refuses", function()
      assert.equal("127.0.0.1", core.resolve("localhost")[1])
      bound()
      assert.equal("queued", select(2, enqueue_after("127.0.0.2")))
    end)

    it("keeps time for the second if the first is silent", function()
      assert(bound():listen(0))
      local filler = assert(socket.connect("127.0.0.2", lab.server.port)) -- the backlog is now full
      assert.equal("queued", select(2, enqueue_after("127.0.0.2")))
      filler:close()
    end)
  end)
end)
