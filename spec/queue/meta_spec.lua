-- The option `meta`, client:use, and what a job and its record say of themselves.
local Lab = require("spec.support.lab")
local exact = require("spec.support.exact")
local jobq = require("jobq")

describe("meta", function()
  local lab = Lab.each(before_each, after_each)
  local META = { trace = "\0\255", nested = { 1, 0.5, [true] = jobq.null } }

  it("reaches the record and the handler, beside attempts and the enqueue time", function()
    local id = assert(lab.q:enqueue("job", { ["jobq:meta"] = "an argument" }, { meta = META, attempts = 7 }))
    assert(lab.q:enqueue("bare"))
    local record, seen = lab.q:get(id), {}
    assert.same({ exact(META), "an argument" }, { exact(record.meta), record.args["jobq:meta"] })
    lab:drain(function(_, job)
      seen[job.name] = job -- The fields are read only after the worker has gone.
    end)
    assert.same(
      { exact(META), 7, record.enqueued_at },
      { exact(seen.job.meta), seen.job.attempts, seen.job.enqueued_at }
    )
    assert.same({ nil, 3 }, { seen.bare.meta, seen.bare.attempts })
  end)

  it("is outside the id and equal arguments, and is replaced with the other options", function()
    assert.equal(lab.q:id("job", { n = 1 }), (lab.q:enqueue("job", { n = 1 }, { meta = { a = 1 } })))
    assert.equal("duplicate", select(2, lab.q:enqueue("job", { n = 1 }, { meta = { a = 2 } })))
    assert(lab.q:purge("waiting"))
    assert(lab.q:enqueue("job", { n = 1 }, { id = "a", meta = { a = 1 }, backoff = 600 }))
    lab:drain(error)
    assert(lab.q:enqueue("job", { n = 1 }, { id = "a", replace = true, meta = { b = 2 } }))
    assert.same({ { b = 2 }, 1 }, { lab.q:get("a").meta, lab.q:get("a").attempt })
    assert(lab.q:enqueue("job", { n = 1 }, { id = "a", replace = true }))
    assert.is_nil(lab.q:get("a").meta)
  end)

  it("comes from a queue's defaults, differs within a bulk call, and goes with a schedule's ticks", function()
    local q = lab.client:queue("q", { meta = { from = "defaults" } })
    assert(q:enqueue_many({ { "a" }, { "a", { n = 1 }, { meta = { from = "one" } } }, { "b", {}, { meta = {} } } }))
    assert(q:schedule("tick", { every = 0.05, name = "c", opts = { meta = { from = "schedule" } } }))
    local seen = {}
    lab:drain(function(_, job)
      seen[#seen + 1] = job.meta.from or "none"
    end, { max_jobs = 4 })
    assert.same({ "defaults", "one", "none", "schedule" }, seen)
  end)

  it("is refused past 8 KiB or with what cannot be stored, and nothing is stored", function()
    for _, meta in ipairs({ { ("x"):rep(8190) }, { ("x"):rep(8180), 0.5, 0.5 }, { ("x"):rep(2e7) } }) do
      local refusal = { Lab.code(lab.q:enqueue("job", {}, { meta = meta })) }
      assert.same({ "too_big", "option 'meta' is larger than the limit of 8 KiB" }, refusal)
    end
    assert.matches("^meta.f cannot be stored", select(2, lab.q:enqueue("job", {}, { meta = { f = print } })))
    assert.error_matches(function()
      lab.q:enqueue("job", {}, { meta = "trace" })
    end, "option 'meta' must be a table")
    assert.error_matches(function()
      lab.client:queue("q", { meta = { f = print } })
    end, "meta.f cannot be stored")
    assert.same({}, lab:keys("*"))
    assert(lab.q:enqueue("job", {}, { meta = { ("x"):rep(8188) } }))
  end)

  it("leaves the queue in format 1", function()
    assert(lab.q:enqueue("job", { n = 1 }, { meta = META }))
    assert.equal("1 namespaced 1", lab:redis("HGET", "jobq:{q}:meta", "shape"))
  end)
end)

describe("record.opts", function()
  local lab = Lab.each(before_each, after_each)

  it("has the defaults, and whatever was given", function()
    local defaults = { attempts = 3, backoff = 1, dedup = 10, keep = 0, priority = 0, timeout = 1800 }
    defaults.replace, defaults.unique_until = false, "started"
    assert.same(defaults, lab.q:get((lab.q:enqueue("job"))).opts)
    -- stylua: ignore
    local given = {
      attempts = 9, backoff = { 0.25, 60 }, backoff_max = 5, dedup = math.huge, keep = 1.5, priority = -2,
      timeout = math.huge, replace = false, unique_until = "finished", at = 4000000000.5, expires = 8, deadline = 9,
    }
    assert.equal(exact(given), exact(lab.q:get((lab.q:enqueue("other", {}, given))).opts))
  end)
end)

describe("client:use", function()
  local lab = Lab.each(before_each, after_each)

  it("changes copies of every job, in order, for queues made before it too", function()
    local q, calls = lab.client:queue("q", { meta = { app = "shop" } }), {}
    lab.client
      :use(function(request)
        calls[#calls + 1] = request.queue .. ":" .. request.name
        request.opts.meta.trace = #calls
        request.args.user.checked = true
      end)
      :use(function(request)
        request.name = "v2." .. request.name
      end)
    local args, opts = { user = { id = 1 } }, { meta = { own = true } }
    local ids = assert(q:enqueue_many({ { "a", args }, { "b", args, opts } }))
    ids[3], ids[4] = q:enqueue("c", args, opts), q:enqueue_later("d", args)
    assert.same({ "q:a", "q:b", "q:c", "q:d" }, calls)
    assert.same({ { user = { id = 1 } }, { meta = { own = true } } }, { args, opts })
    local records = q:get_many(ids)
    assert.same({ { app = "shop", trace = 1 }, { own = true, trace = 2 } }, { records[1].meta, records[2].meta })
    assert.same({ "v2.d", { user = { id = 1, checked = true } } }, { records[4].name, records[4].args })
    assert.equal(ids[3], q:id("c", args))
  end)

  it("leaves bad jobs their usual messages, and stores nothing if it raises", function()
    lab.client:use(function(request)
      assert(request.name ~= "forbidden", "not here")
    end)
    local cycle = {}
    cycle.self = cycle
    assert.matches("is a cycle", select(2, lab.q:enqueue("job", cycle)))
    assert.matches("must be a table", select(2, lab.q:enqueue("job", "text")))
    for message, jobs in pairs({
      ["not here"] = { { "job" }, { "forbidden" } },
      ["must be a list"] = { { name = "a" } },
    }) do
      assert.error_matches(function()
        lab.q:enqueue_many(jobs)
      end, message)
    end
    assert.same({}, lab:keys("*"))
  end)
end)
