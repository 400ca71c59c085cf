-- A queue's history. Time passes here by dating the last sample back.
local Lab = require("spec.support.lab")
local history = require("jobq.inspect.history")

describe("a queue's history", function()
  local lab = Lab.each(before_each, after_each)

  local function date_back(seconds)
    for _, key in ipairs(lab:keys("*:meta")) do
      local totals = lab:redis("HGET", key, "sampled"):match(" .*")
      lab:redis("HSET", key, "sampled", ("%d%s"):format(math.floor(lab:now()) - seconds, totals), "due", 0)
    end
  end

  local function summary(span)
    local sum = { queued = 0, done = 0, failed = 0, waiting = 0 }
    for _, point in ipairs(assert(history.read(lab.q, span)).points) do
      for field, value in pairs(sum) do
        sum[field] = field == "waiting" and math.max(value, point[field] or 0) or value + (point[field] or 0)
      end
    end
    return sum
  end

  it("counts waiting jobs of any priority or group when there is no worker", function()
    assert(lab.q:enqueue_many(Lab.numbered(50, { priority = 5 })))
    assert(lab.q:enqueue_many(Lab.numbered(7, { group = "g" })))
    assert.equal(57, summary("recent").waiting)
  end)

  it("is sampled by workers, and adds up over partitions in every span", function()
    assert(lab.q:configure({ partitions = 3 }))
    lab:drain()
    assert(lab.q:enqueue_many(Lab.numbered(50, { attempts = 1 })))
    lab:drain(function(args)
      return args.n > 10 or nil, args.n <= 10 and "broken" or nil
    end)
    date_back(20)
    lab:drain()
    assert.equal(12, #lab:keys("*:history:*"))
    for _, span in ipairs(history.SPANS) do
      local sum = summary(span.name)
      assert.same({ 50, 40, 10 }, { sum.queued, sum.done, sum.failed }, span.name)
    end
  end)

  it("has the depth and the wait of a queue with no worker, once it is read", function()
    assert(lab.q:enqueue_many(Lab.numbered(7)))
    assert(lab.q:enqueue("job", nil, { id = "old", delay = 600 }))
    lab:redis("ZADD", "jobq:{q}:delayed", ("%.0f"):format((lab:now() - 300) * 1e6), "old")
    local points = history.read(lab.q, "hour").points
    assert.equal(8, points[60].waiting)
    assert.near(300, points[60].oldest_age, 60)
    assert.same({ 1, true, {} }, { points[57].estimated, points[57].waiting < points[59].waiting, points[50] })
  end)

  it("keeps to a fixed size, and shows nothing from an earlier turn of a ring", function()
    assert(lab.q:enqueue("job"))
    history.read(lab.q, "hour")
    for minutes = 61, 260 do
      assert(lab.q:enqueue("job", { n = minutes }))
      date_back(minutes * 60 + 60)
      history.read(lab.q, "hour")
    end
    assert.equal(60, lab:redis("HLEN", "jobq:{q}:history:hour"))
    assert.same({ 0, 201 }, { summary("hour").queued, summary("day").queued })
  end)

  it("stops no worker when its keys are damaged, and is not made for a queue that does not exist", function()
    assert(history.read(lab.q, "day"))
    assert.same({}, lab:keys("*"))
    lab:redis("SET", "jobq:{q}:history:hour", "x")
    lab:redis("HSET", "jobq:{q}:history:day", "0", "nonsense")
    assert(lab.q:enqueue("job"))
    assert.equal(1, #lab:drain())
    assert(history.read(lab.q, "day"))
    assert.matches("history:hour", select(2, history.read(lab.q, "hour")))
  end)
end)
