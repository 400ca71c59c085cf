local Lab = require("spec.support.lab")

describe("under client-output-buffer-limit", function()
  local lab = Lab.each(before_each, after_each)
  local HUGE = ("x"):rep(8 * 2 ^ 20)

  local function limit(size)
    lab:redis("CONFIG", "SET", "client-output-buffer-limit", "normal " .. size .. " 0 0")
  end

  before_each(function()
    limit("1mb")
  end)

  local function list(state)
    local all, cursor = {}, nil
    repeat
      local page
      page, cursor = assert(lab.q:list(state, { cursor = cursor }))
      table.move(page, 1, #page, #all + 1, all)
    until not cursor
    return all
  end

  it("a job that is too large is dead with the cause, and the others run", function()
    assert(lab.q:enqueue_many(Lab.numbered(20, { dedup = false })))
    assert(lab.q:enqueue("huge", { data = HUGE }, { id = "huge" }))
    assert(lab.q:enqueue_many(Lab.numbered(20, { dedup = false })))
    assert.equal(40, #lab:drain())
    local job = assert(lab.q:get("huge"))
    assert.same({ "dead", "huge", { args = true } }, { job.state, job.name, job.omitted, job.args })
    assert.matches("8.0 MiB.*client%-output%-buffer%-limit", job.error)
    assert.matches("job huge %(huge%) of queue q is dead", lab:logged())
    limit("0")
    assert(lab.q:retry("huge"))
    assert.same({ "huge" }, lab:drain())
  end)

  for _, partitions in ipairs({ 1, 8 }) do
    it(("jobs that are too large only together all run, once, on %d partitions"):format(partitions), function()
      assert(lab.q:configure({ partitions = partitions }))
      local jobs = {}
      for i = 1, 3000 do
        jobs[i] = { "job", { n = i, data = HUGE:sub(1, i % 100 == 0 and 600000 or 1900) }, { attempts = 1 } }
      end
      assert(lab.q:enqueue_many(jobs))
      assert.equal(3000, #lab:drain())
      assert.same({ 3000, 0 }, { lab.q:stats().totals.done, lab.q:stats().dead })
    end)
  end

  it("reads give every job, and leave out only what cannot be sent", function()
    local ids = {}
    for i = 1, 9 do
      ids[i] = assert(lab.q:enqueue("job", { data = i == 5 and HUGE or HUGE:sub(1, 400000) }, { id = "j" .. i }))
    end
    for _, records in ipairs({ list("waiting"), (assert(lab.q:get_many(ids))) }) do
      assert.equal(9, #records)
      for i, job in ipairs(records) do
        assert.same({ ids[i], i ~= 5 and 400000 or nil }, { job.id, job.args and #job.args.data, job.error })
        assert.same(i == 5 and { args = true } or nil, job.omitted)
      end
    end
    assert.same({ args = true }, require("jobq.inspect.copies").of(lab.q, "j5")[1].omitted)
  end)

  it("q:wait says that a result is too large", function()
    local id = assert(lab.q:enqueue("job", {}, { keep = 60 }))
    lab:drain(function()
      return HUGE:sub(1, 900000)
    end)
    limit("256kb")
    assert.equal("too_big", (Lab.code(lab.q:wait(id, 20))))
  end)
end)
