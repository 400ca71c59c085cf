local QueuePicker = require("jobq.worker.queue_picker")
local Room = require("jobq.worker.room")
local WorkerQueue = require("jobq.worker.worker_queue")

--- Makes a picker. Each description has the ready jobs of a queue's partitions, and perhaps a `weight`.
--- The sources are named "a1", "a2", "b1" and so on.
local function new_picker(descriptions)
  local queues, sources = {}, {}
  for rank, description in ipairs(descriptions) do
    local queue = WorkerQueue.new({ name = string.char(96 + rank) }, rank, description.weight)
    for position, ready in ipairs(description) do
      local source = { name = queue.name .. position, queue = queue, ready = ready, read_failures = 0 }
      queue:add_source(source)
      sources[source.name] = source
    end
    queues[rank] = queue
  end
  return QueuePicker.new(queues), sources
end

local function has_jobs(source)
  return source.ready > 0
end

--- Fetches as a worker with so many slots would in some round trips. Returns the jobs by source, and the order.
local function fetch(picker, slots, rounds)
  local fetched, order = {}, {}
  for _ = 1, rounds do
    local room = Room.new(slots, 0, 0, math.huge)
    picker:pick(has_jobs, room)
    for _, source in ipairs(room.order) do
      local jobs = math.min(room.wants[source].want, source.ready)
      source.ready = source.ready - jobs
      picker:record(source.queue, jobs)
      fetched[source.name] = (fetched[source.name] or 0) + jobs
      table.insert(order, source.name)
    end
  end
  return fetched, table.concat(order, " ")
end

describe("the queue picker", function()
  it("says whether any source has passed the test", function()
    assert.is_false(new_picker({ { 0 }, { 0 } }):pick(has_jobs, Room.new(1, 0, 0, 1)))
    assert.is_true(new_picker({ { 0 }, { 1 } }):pick(has_jobs, Room.new(1, 1, 0, 1)))
  end)

  it("empties each queue of a strict order before the next", function()
    local _, order = fetch(new_picker({ { 2 }, { 0 }, { 2 } }), 1, 5)
    assert.equal("a1 a1 c1 c1", order)
  end)

  it("gives a later queue the room that an earlier one cannot fill", function()
    assert.same({ a1 = 3, b1 = 7 }, (fetch(new_picker({ { 3 }, { 100 }, { 100 } }), 10, 1)))
  end)

  it("fetches nothing ahead from a later queue while an earlier one waits for a slot", function()
    local picker, sources = new_picker({ { 5 }, { 100 } })
    sources.b1.queue:learn(100, 1e-4)
    local room = Room.new(2, 2, 0.001, math.huge)
    assert.is_true(room:jobs(sources.b1.queue) > 0)
    picker:pick(has_jobs, room)
    assert.same({}, room.order)
  end)

  it("takes a queue's partitions in turn, and skips the empty ones", function()
    local _, order = fetch(new_picker({ { 9, 0, 9, 9 } }), 1, 5)
    assert.equal("a1 a3 a4 a1 a3", order)
  end)

  for _, slots in ipairs({ 1, 7, 100 }) do
    it(("shares jobs by weight, with %d slots"):format(slots), function()
      local picker = new_picker({ { 1e6, weight = 3 }, { 1e6, weight = 1 } })
      local fetched = fetch(picker, slots, 2800 / slots)
      assert.near(2100, fetched.a1, 3)
      assert.near(700, fetched.b1, 3)
    end)
  end

  it("lets a weighted queue save up no credit while it is idle", function()
    local picker, sources = new_picker({ { 1e6, weight = 1 }, { 0, weight = 1 } })
    assert.same({ a1 = 500 }, (fetch(picker, 1, 500)))
    sources.b1.ready = 1e6
    assert.near(50, fetch(picker, 1, 100).b1, 1)
  end)
end)
