-- Format 2: what raises a queue, and what that means for the processes of the release that wrote format 1.
local Lab = require("spec.support.lab")
local release = require("spec.support.release")

describe("raising a queue to format 2", function()
  local lab, old = Lab.each(before_each, after_each), nil

  before_each(function()
    old = release.interpreter(lab, release.FORMAT_1)
  end)

  local function stored()
    local found = {}
    for i, key in ipairs(lab:keys("*:meta")) do
      local meta = lab:redis("HMGET", key, "shape", "features")
      found[i] = meta[1] .. (meta[2] and ": " .. meta[2] or "")
    end
    return found
  end

  local function thrice(text)
    return { text, text, text }
  end

  it("adds each feature once, on every partition, and a change of partitions keeps them", function()
    assert(lab.q._partitions:raise("zones"))
    assert.same({ "2 namespaced 1: zones" }, stored())
    assert(lab.q:configure({ partitions = 3 }))
    assert(lab:connect():queue("q")._partitions:raise("steps"))
    assert(lab.q._partitions:raise("zones"))
    assert.same(thrice("2 namespaced 3: zones steps"), stored())

    lab:redis("DEL", lab.q._partitions.list[2].keys.meta)
    assert(lab.q:stats())
    lab:redis("DEL", lab.q._partitions.list[3].keys.meta)
    lab:drain()
    assert.same(thrice("2 namespaced 3: zones steps"), stored())
  end)

  it("does not disturb today's worker", function()
    local worker = lab:worker([[note("began", job.attempt) await("go")]])
    assert(lab.q:enqueue("job"))
    lab:await_notes("began")
    assert(lab.q._partitions:raise("groups"))
    lab:release("go")
    lab:await_stat("done", 1)
    assert.same({ "1" }, lab:notes("began"))
    assert.not_matches("format", worker:output())
  end)

  it("waits for an old worker to stop, and then old processes refuse every partition by name", function()
    assert(lab.q:configure({ partitions = 3 }))
    local worker = lab:worker([[note("began", "") await("go") worker:stop()]], { interpreter = old })
    assert(lab.q:enqueue("job"))
    lab:await_notes("began")
    local code, message = Lab.code(lab.q._partitions:raise("groups"))
    assert.equal("conflict", code)
    assert.matches(lab.client:workers()[1].id, message, 1, true)
    assert.same(thrice("1 namespaced 3"), stored())

    lab:release("go")
    assert.same({ "exit", 0 }, { worker:wait() })
    assert(lab.q._partitions:raise("groups"))
    local source = [[
      for n = 1, 20 do
        note("refused", (select(2, jobq.new({ url = URL, timeout = 20 }):queue("q"):enqueue("job", { n = n }))))
      end
      note("refused", (select(2, jobq.new({ url = URL }):worker({ queues = { "q" } }):run({ burst = true }))))
    ]]
    lab:lua(source, old):wait()
    for _, refusal in ipairs(lab:await_notes("refused", 21)) do
      assert.matches("queue 'q' has format version 2", refusal)
    end
    assert.same(thrice("2 namespaced 3: groups"), stored())
    assert.same({ 1, 1 }, { lab.q:stats().totals.queued, lab.q:stats().totals.done })
  end)

  it("goes ahead once an old worker's lease has expired, and its job runs again uncharged", function()
    assert(lab.q:enqueue("job", {}, { attempts = 1 }))
    lab:worker([[os.exit(1)]], { interpreter = old, lease = 1 }):wait()
    Lab.eventually(function()
      return lab.q._partitions:raise("groups")
    end)
    lab:worker([[note("attempt", job.attempt)]], { lease = 1 })
    assert.same({ "1" }, lab:await_notes("attempt"))
  end)

  it("is refused by name with a feature that this release does not know", function()
    assert(lab.q:enqueue("job"))
    lab:redis("HSET", "jobq:{q}:meta", "shape", "2 namespaced 1", "features", "zones sagas")
    assert.matches("uses the feature 'sagas'", select(2, lab.q:enqueue("other")))
    assert.matches("'sagas'", select(2, lab.client:worker({ queues = { "q" } }):run({ burst = true })))
    assert.equal(1, lab:redis("LLEN", "jobq:{q}:queue"))
  end)
end)
