local Lab = require("spec.support.lab")
local exact = require("spec.support.exact")
local exercise = require("spec.support.exercise")
local jobq = require("jobq")

local DOC = Lab.read("docs/format.md")

describe("the documented format", function()
  local lab = Lab.each(before_each, after_each)

  it("has test vectors that give the ids", function()
    local vectors = 0
    for source, remark, hex, id in DOC:gmatch("\n| `({[^`]*)` ([^|]*)| `(%x+)` | `(%x+)` |") do
      local options = { delay = tonumber(remark:match("`delay = (%d+)`") or "") }
      local bytes = hex:gsub("..", function(pair)
        return string.char(tonumber(pair, 16))
      end)
      assert.equal(id, lab.q:id("job", assert(load("local jobq = ... return " .. source))(jobq), options))
      assert.equal(id, lab:shell("sha256sum " .. Lab.write(lab:path(), bytes)):sub(1, 32))
      vectors = vectors + 1
    end
    assert.equal(7, vectors)
  end)

  it("is what an enqueue writes", function()
    local args = { user = 42, kind = "pdf", ratio = 0.1, draft = false, tags = { "a" }, ["jobq:x"] = jobq.null }
    assert(lab.q:enqueue("render", args, { id = "k", attempts = 5, keep = 60 }))
    local fields = require("jobq.queue.record").fields(lab:redis("HGETALL", "jobq:{q}:jobDetails:k"))
    local stamp = lab:redis("GET", "jobq:{q}:job:k"):match("^%-(%d+)$")
    assert.equal(stamp / 1e6, lab.q:get("k").enqueued_at)
    assert.same({
      ["jobq:job"] = "1|stibfn|q" .. stamp .. "a5k60000|render",
      ["jobq:arg:jobq:x"] = "null",
      user = "42",
      kind = "pdf",
      ratio = "0.1",
      draft = "false",
      tags = "\145\161a",
    }, fields)

    local id = lab.q:enqueue(("n"):rep(60))
    assert.near(lab:now(), lab.q:get(id).enqueued_at, 60)
    assert.matches("^[lz]i[sp]", lab:redis("OBJECT", "ENCODING", "jobq:{q}:jobDetails:" .. id))
  end)

  it("names every key that is written", function()
    lab:redis("CONFIG", "SET", "notify-keyspace-events", "KA")
    local listener = lab:spawn({ "redis-cli", "-s", lab.server.socket, "PSUBSCRIBE", "__keyspace@0__:*" })
    listener:await_lines()
    exercise(lab, lab.server.url)
    lab:redis("SET", "jobq:queues", "the end")
    Lab.eventually(function()
      return listener:output():find("jobq:queues\nset\n")
    end)
    local seen, count = {}, 0
    for key in listener:output():gmatch("\n__keyspace@0__:([^*\n][^\n]*)") do
      local name = key:match("^jobq:%b{}:([%a_]+:?)") or key
      if not seen[name] then
        assert.is_truthy(DOC:find("[`:]" .. name .. "[%u:]*`"), key)
        seen[name], count = true, count + 1
      end
    end
    assert.is_true(count > 25, count .. " kinds of key")
  end)
end)

local function restorer(lab)
  return function(fixture)
    for _, command in ipairs(dofile("spec/fixtures/" .. fixture .. ".lua")) do
      lab:redis((table.unpack or unpack)(command))
    end
  end
end

describe("what format 2 stored", function()
  local lab = Lab.each(before_each, after_each)

  it("opens whole, and its groups go on in their order", function()
    restorer(lab)("format-2")
    local stats, schedule = lab.q:stats(), lab.q:schedules()[1]
    assert.same({ 6, 2, 1, 4 }, { stats.waiting, stats.delayed, stats.running, stats.groups })
    assert.same({ "Europe/Berlin", { trace = "t" } }, { schedule.tz, lab.q:get("a1").meta })
    assert.same({ { 1e9, 1e9 }, 1e9 }, { lab.q:get("a1").opts.backoff, lab.q:get("none").opts.deadline })
    assert.equal("queue_full", (Lab.code(lab.q:enqueue("job", {}, { group = "b" }))))
    assert(lab.q:unschedule("leap"))
    local function drain()
      local by_group = {}
      lab:drain(function(_, job)
        by_group[job.group or "-"] = (by_group[job.group or "-"] or "") .. job.id
      end)
      return by_group
    end
    assert.same({ b = "b1b2", c = "c1c2", ["-"] = "none" }, drain())
    assert(lab.q:group("p"):resume())
    assert.equal(2, lab.q:promote_all())
    assert.same({ a = "a1a2", b = "b3", p = "p1" }, drain())
  end)
end)

describe("what format 1 stored", function()
  local lab = Lab.each(before_each, after_each)
  local restore = restorer(lab)

  it("opens whole", function()
    restore("format-1")
    local stats = lab.q:stats()
    assert.same({ 4, 1, 1, 1, 8 }, { stats.waiting, stats.delayed, stats.running, stats.dead, stats.totals.queued })
    assert.same({ { pages = 3 }, "broken" }, { lab.q:get("done").result, lab.q:get("dead").error })
    assert.same({ 4000000000, "0 0 29 2 *" }, { lab.q:get("delayed").run_at, lab.q:schedules()[1].cron })
    assert.equal("duplicate", select(2, lab.q:enqueue("job", {}, { id = "done" })))
    assert(lab.q:unschedule("leap"))
    assert(lab.q:retry("dead"))

    local got = {}
    local ids = lab:drain(function(args, job)
      got[job.id] = exact(args)
    end)
    table.sort(ids)
    assert.same({ "dead", "plain", "running", "typed", "urgent" }, ids)
    assert.equal(exact({ v = 2 }), got.running) -- its worker is long gone, and its follow-up has taken over
    assert.equal(exact({ s = "\0\255", i = -7, f = 0.5, b = true, n = jobq.null, t = { 1, { x = 2.5 } } }), got.typed)
  end)

  describe("with claims that are not in `running`", function()
    before_each(function()
      restore("format-1-unindexed")
    end)

    it("counts and lists them as running", function()
      local stats = lab.q:stats()
      assert.same({ 3, 96, 21 }, { stats.waiting, stats.running, stats.totals.done })
      assert.equal(96, #lab.q:list("running", { limit = 1000 }))
    end)

    it("shows one as running", function()
      assert.equal("running", lab.q:get("j100").state)
    end)

    it("makes a follow-up of the same id", function()
      assert.equal("queued", select(2, lab.q:enqueue("job", { n = 100 }, { id = "j100" })))
      assert.equal(100, #lab:drain())
    end)

    it("cancels one", function()
      assert.is_true(lab.q:cancel("j100"))
      assert.same({ 98, 1 }, { #lab:drain(), lab.q:stats().totals.cancelled })
    end)

    it("runs each unfinished job once, uncharged, and leaves nothing behind", function()
      local ran, expected = {}, {}
      for n = 22, 120 do
        expected[n] = "j" .. n
      end
      local ids = lab:drain(function(args, job)
        ran[args.n] = job.attempt == 1 and job.id
      end)
      assert.same({ 99, expected }, { #ids, ran })
      local stats = lab.q:stats()
      assert.same({ 0, 120, 0 }, { stats.running, stats.totals.done, stats.totals.lost })
      assert.same({ {}, {} }, { lab:keys("*jobDetails*"), lab:keys("*:lease*") })
      assert.equal(0, lab:redis("HEXISTS", "jobq:{q}:meta", "unindexed"))
    end)
  end)
end)
