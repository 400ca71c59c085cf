local Lab = require("spec.support.lab")
local Random = require("spec.support.random")
local exact = require("spec.support.exact")
local jobq = require("jobq")

local function nested(levels)
  local args = {}
  for _ = 2, levels do
    args = { inner = args }
  end
  return args
end

describe("arguments", function()
  local lab = Lab.each(before_each, after_each)

  local function refusal(...)
    local code, message = Lab.code(lab.q:enqueue(...))
    assert.same({}, lab:keys("*"))
    return code, message
  end

  it("stay exact through delay, retry, death and revival", function()
    local bytes = {}
    for i = 0, 255 do
      bytes[i + 1] = string.char(i)
    end
    local flat = {
      big = Random.int64("123456789012345678"),
      most = Random.int64("9223372036854775807"),
      least = Random.int64("-9223372036854775807") - 1,
      integer = 1,
      float = 1.0,
      sum = 0.1 + 0.2,
      negative_zero = -1 / math.huge,
      nan = 0 / 0,
      bytes = table.concat(bytes),
      digits = "007",
      no = false,
      null = jobq.null,
      empty = {},
      [""] = "",
      ["jobq:job"] = "not a header",
    }
    local args = { sparse = { [1] = "a", [3] = "c" }, mixed = { "a", "b", x = 1 }, inner = flat }
    for name, value in pairs(flat) do
      args[name] = value
    end
    local id = assert(lab.q:enqueue("job", args, { delay = 0.02, attempts = 2, backoff = 0.01, keep = 60 }))
    local seen = {}
    local function handler(got)
      seen[#seen + 1] = exact(got)
      return #seen == 3 and got, #seen < 3 and "not yet" or nil
    end
    lab:drain(handler, { max_jobs = 2 })
    assert.equal(exact(args), exact(lab.q:get(id).args))
    assert(lab.q:retry(id))
    lab:drain(handler)
    assert.same({ exact(args), exact(args), exact(args) }, seen)
    assert.equal(exact(args), exact(lab.q:get(id).result))
  end)

  it("round-trip whatever is generated, with the same id on the other runtime", function()
    local jobs, expected = {}, {}
    for seed = 1, 1000 do
      jobs[seed] = { "job" .. seed, Random.new(seed):args() }
    end
    local ids = assert(lab.q:enqueue_many(jobs))
    for seed, id in ipairs(ids) do
      expected[id] = exact(jobs[seed][2])
    end
    local got = {}
    lab:drain(function(args, job)
      got[job.id] = exact(args)
    end)
    assert.same(expected, got)

    local source = [[
      local q, Random = require("jobq").new({ url = "unix:///unused" }):queue("q"), require("spec.support.random")
      for seed = 1, 1000 do print(q:id("job" .. seed, Random.new(seed):args())) end
    ]]
    local other = lab:spawn({ jit and "lua5.4" or "luajit", "-e", source })
    other:wait()
    assert.equal(table.concat(ids, "\n") .. "\n", other:output())
  end)

  it("give one id whatever the key order, and for 1 and 1.0", function()
    local forward, backward = {}, {}
    for i = 1, 100 do
      forward["k" .. i], backward["k" .. 101 - i] = i, 101.0 - i
    end
    assert.equal(lab.q:id("job", { t = forward, n = 1 }), lab.q:id("job", { n = 1.0, t = backward }))
    assert.equal(lab.q:id("job"), lab.q:id("job", {}))
    local ids = {}
    for _, args in ipairs({ { a = 1 }, { a = "1" }, { a = { 1 } }, { a = true }, { a = "true" }, { b = 1 }, {} }) do
      assert.is_nil(ids[lab.q:id("job", args)])
      ids[lab.q:id("job", args)] = true
    end
    assert.is_nil(ids[lab.q:id("other", {})] or ids[lab.client:queue("other"):id("job", {})])
  end)

  it("lose their metatables, and hold cjson's null", function()
    local args = { t = setmetatable({ 1 }, { __index = error, __pairs = error, __len = error }) }
    args.null = require("cjson").null
    local got = lab.q:get(lab.q:enqueue("job", args)).args
    assert.is_nil(getmetatable(got.t))
    assert.same({ t = { 1 }, null = jobq.null }, got)
  end)

  it("are refused with the path to what cannot be stored", function()
    local cycle = { list = { {} } }
    cycle.list[1].back = cycle
    for expected, args in pairs({
      ["args.a.b[2] cannot be stored: it is a function"] = { a = { b = { 1, print } } },
      ['args["odd key?"] cannot be stored: it is a userdata'] = { ["odd key\n"] = io.stdout },
      ["args.co cannot be stored: it is a thread"] = { co = coroutine.create(print) },
      ["args.list[1].back is a cycle: a table that contains itself"] = cycle,
      ["args.t has a key that is a table"] = { t = { [{}] = 1 } },
      ["args must have only string keys, but has a key that is a number"] = { "positional" },
      ["args must be a table, got string"] = "text",
    }) do
      assert.same({ "invalid", expected }, { refusal("job", args) })
    end
  end)

  it("are refused past a limit", function()
    assert.equal("too_big", (refusal("job", nested(33))))
    assert.equal("too_big", (refusal("job", { s = ("x"):rep(16 * 1024 * 1024) })))
    assert.equal("too_big", (refusal("job", { t = { ("x"):rep(9e6), ("y"):rep(9e6) } })))
    assert.equal("too_big", (refusal(("n"):rep(513))))
    assert.equal("too_big", (refusal("job", {}, { id = ("i"):rep(513) })))
    local doubling = {}
    for _ = 1, 30 do
      doubling = { doubling, doubling, doubling, doubling }
    end
    assert.equal("too_big", (refusal("job", { t = doubling })))
  end)

  it("are accepted up to each limit", function()
    local wide, large = {}, { s = ("x"):rep(16 * 1024 * 1024 - 1) }
    for i = 1, 10000 do
      wide["k" .. i] = i
    end
    local name, id = ("\0"):rep(512), ("\255"):rep(512)
    assert(
      lab.q:enqueue_many({ { "deep", nested(32) }, { "large", large }, { "wide", wide }, { name, nil, { id = id } } })
    )
    local got = {}
    local ids = lab:drain(function(args, job)
      got[job.name] = args
    end)
    assert.same(nested(32), got.deep)
    assert.is_true(got.large.s == large.s)
    assert.same(wide, got.wide)
    assert.same({ {}, id }, { got[name], ids[4] })
  end)

  it("take an integer as an id, and nothing else but a string", function()
    assert.equal("42", (lab.q:enqueue("job", {}, { id = 42 })))
    assert.same({ "42", "duplicate" }, { lab.q:enqueue("job", {}, { id = 42.0 }) })
    assert.equal("42", lab.q:get(42).id)
    assert.equal("123456789012345678", (lab.q:enqueue("job", {}, { id = Random.int64("123456789012345678") })))
    for _, id in ipairs({ "", 1.5, 2 ^ 60, 0 / 0, true, false, {} }) do
      assert.equal("invalid", (Lab.code(lab.q:enqueue("job", {}, { id = id }))))
      assert.equal("invalid", (Lab.code(lab.q:get(id))))
    end
    assert.equal("invalid", (Lab.code(lab.q:enqueue(""))))
  end)

  it("are all checked before a bulk enqueue sends any", function()
    local code, message = Lab.code(lab.q:enqueue_many({ { "job" }, { "job", { f = print } } }))
    assert.same({ "invalid", "job 2: args.f cannot be stored: it is a function" }, { code, message })
    assert.same({}, lab:keys("*"))
    assert.same({ {}, {} }, { lab.q:enqueue_many({}) })
  end)
end)
