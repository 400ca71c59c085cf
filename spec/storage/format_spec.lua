local Lab = require("spec.support.lab")
local exact = require("spec.support.exact")
local jobq = require("jobq")

local DOC = Lab.read("docs/format.md")

describe("the documented format", function()
  local lab = Lab.each(before_each, after_each)

  it("has test vectors that give the ids", function()
    local vectors = 0
    for source, hex, id in DOC:gmatch("\n| `({[^`]*)` | `(%x+)` | `(%x+)` |") do
      local bytes = hex:gsub("..", function(pair)
        return string.char(tonumber(pair, 16))
      end)
      assert.equal(id, lab.q:id("job", assert(load("local jobq = ... return " .. source))(jobq)))
      assert.equal(id, lab:shell("sha256sum " .. Lab.write(lab:path(), bytes)):sub(1, 32))
      vectors = vectors + 1
    end
    assert.equal(6, vectors)
  end)

  it("is what an enqueue writes", function()
    local args = { user = 42, kind = "pdf", ratio = 0.1, draft = false, tags = { "a" }, ["jobq:x"] = jobq.null }
    assert(lab.q:enqueue("render", args, { id = "k", attempts = 5, keep = 60 }))
    local fields = require("jobq.storage.record").fields(lab:redis("HGETALL", "jobq:{q}:jobDetails:k"))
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

  it("names every key", function()
    local count = 0
    for name in Lab.read("lua/jobq/storage/keys.lua"):gmatch('%.%. "(%a+:?)"') do
      assert.matches("[`:]" .. name .. "%u*`", DOC)
      count = count + 1
    end
    assert.is_true(count > 25)
  end)
end)

describe("what format 1 stored", function()
  local lab = Lab.each(before_each, after_each)

  it("opens whole", function()
    for _, command in ipairs(dofile("spec/fixtures/format-1.lua")) do
      lab:redis((table.unpack or unpack)(command))
    end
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
end)
