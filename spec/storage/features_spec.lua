-- Format 2: a partition gets a feature's name at its first use.
local Lab = require("spec.support.lab")

describe("a feature", function()
  local lab = Lab.each(before_each, after_each)

  --- What each partition stores, in their order.
  local function stored()
    assert(lab.q:stats())
    local found = {}
    for i, partition in ipairs(lab.q._partitions.list) do
      local meta = lab:redis("HMGET", partition.keys.meta, "shape", "features")
      found[i] = meta[1] .. (meta[2] and ": " .. meta[2] or "")
    end
    return found
  end

  local function thrice(text)
    return { text, text, text }
  end

  local function group_on(index)
    for n = 1, 1000 do
      if lab.q._partitions:of_group("g" .. n).index == index then
        return "g" .. n
      end
    end
  end

  it("is added once, and a change of partitions or the loss of one keeps it", function()
    assert(lab.q:schedule("a", { cron = "0 0 1 1 *", tz = "Europe/Paris", name = "job" }))
    assert(lab.q:schedule("b", { cron = "0 0 1 1 *", tz = "Europe/Paris", name = "job" }))
    assert.same({ "2 namespaced 1: zones" }, stored())
    assert(lab.q:configure({ partitions = 3, foreign_options = { keep = 60 } }))
    assert.same(thrice("2 namespaced 3: zones foreign_options"), stored())

    lab:redis("DEL", lab.q._partitions.list[2].keys.meta)
    assert(lab.q:stats())
    lab:redis("DEL", lab.q._partitions.list[3].keys.meta)
    lab:drain()
    assert.equal(1, lab:redis("EXISTS", lab.q._partitions.list[3].keys.meta))
    assert.same(thrice("2 namespaced 3: zones foreign_options"), stored())
  end)

  for name, use in pairs({
    enqueue = function(q, group)
      return q:enqueue("job", {}, { group = group })
    end,
    enqueue_many = function(q, group)
      return q:enqueue_many({ { "job", {}, { group = group } } })
    end,
    pause = function(q, group)
      return q:group(group):pause()
    end,
  }) do
    it("groups reaches the first partition too, when " .. name .. " uses it on another", function()
      assert(lab.q:configure({ partitions = 3 }))
      assert(use(lab:connect():queue("q"), group_on(2)))
      assert.same({ "2 namespaced 3: groups", "1 namespaced 3", "2 namespaced 3: groups" }, stored())
      assert.equal(1, lab.q:stats().groups)
    end)
  end

  it("does not disturb a running job", function()
    local worker = lab:worker([[note("began", job.attempt) await("go")]])
    assert(lab.q:enqueue("job"))
    lab:await_notes("began")
    assert(lab.q:group("a"):pause())
    lab:release("go")
    lab:await_stat("done", 1)
    assert.same({ "1" }, lab:notes("began"))
    assert.not_matches("format", worker:output())
  end)

  it("that this release does not know is refused by name", function()
    assert(lab.q:enqueue("job"))
    lab:redis("HSET", "jobq:{q}:meta", "shape", "2 namespaced 1", "features", "zones sagas")
    assert.matches("uses the feature 'sagas'", select(2, lab.q:enqueue("other")))
    assert.matches("'sagas'", select(2, lab.client:worker({ queues = { "q" } }):run({ burst = true })))
    assert.equal(1, lab:redis("LLEN", "jobq:{q}:queue"))
  end)
end)
