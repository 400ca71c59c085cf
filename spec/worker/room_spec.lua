local Room = require("jobq.worker.room")
local WorkerQueue = require("jobq.worker.worker_queue")

local NEAR = 0.0002 -- The round trip to a Redis on the same network.
local FAR = 0.05

--- A queue that has seen so many jobs finish, which took `seconds` each.
local function new_queue(jobs, seconds)
  local queue = WorkerQueue.new({ name = "q" }, 1)
  if jobs then
    queue:learn(jobs, jobs * seconds)
  end
  return queue
end

local function new_source(queue, ready)
  return { queue = queue, ready = ready or math.huge, read_failures = 0 }
end

local function idle_room(slots, round_trip)
  return Room.new(slots, 0, round_trip or NEAR, math.huge)
end

describe("a worker's room", function()
  it("is one job for each free slot, until jobs have been seen to finish", function()
    assert.equal(1, idle_room(1):jobs(new_queue()))
    assert.equal(7, Room.new(10, 3, NEAR, math.huge):jobs(new_queue()))
    assert.equal(0, Room.new(10, 10, NEAR, math.huge):jobs(new_queue()))
  end)

  it("grows fourfold with fast jobs, up to the largest claim", function()
    assert.equal(1 + 4, idle_room(1):jobs(new_queue(1, 1e-6)))
    assert.equal(1 + 80, idle_room(1):jobs(new_queue(20, 1e-6)))
    assert.equal(WorkerQueue.MAX_CLAIM, idle_room(1):jobs(new_queue(5000, 1e-6)))
  end)

  it("has nothing ahead for slow jobs, or after a hand-back", function()
    assert.equal(1, idle_room(1):jobs(new_queue(100, 1)))
    local queue = new_queue(100, 1e-6)
    queue:slow_down()
    assert.equal(1, idle_room(1):jobs(queue))
  end)

  it("has a round trip's worth of work ahead when Redis is far away", function()
    local queue = new_queue(100, 0.0011)
    assert.equal(23, idle_room(1, NEAR):ahead(queue))
    assert.equal(54, idle_room(1, FAR):ahead(queue))
  end)

  it("fetches no more while enough work is in hand", function()
    local queue = new_queue(100, 0.005)
    local room = idle_room(1, FAR)
    room:hold(queue, 10)
    assert.is_true(room:jobs(queue) > 0)
    room:hold(queue, 30)
    assert.equal(0, room:jobs(queue))
    assert.is_false(room:has_free_slot())
  end)

  it("keeps to max_jobs, and counts the jobs in hand towards it", function()
    local queue = new_queue(100, 1e-6)
    local room = Room.new(10, 0, NEAR, 5)
    room:hold(queue, 2)
    assert.equal(3, room:jobs(queue))
  end)

  it("gives the slots of outranked jobs to others, but not their part of max_jobs", function()
    local queue = new_queue()
    for left, expected in pairs({ [100] = 4, [5] = 1 }) do
      local room = Room.new(4, 0, NEAR, left)
      room:hold(queue, 4)
      room:set_aside(queue, 4)
      assert.equal(expected, room:jobs(queue))
    end
  end)

  it("is a whole batch for each slot of a batch handler, less what is gathered", function()
    local queue = new_queue()
    queue:set_per_slot(100)
    assert.equal(200, idle_room(2):need(queue))
    queue:set_gathered(30)
    assert.equal(170, idle_room(2):need(queue))
  end)

  it("offers the last source all that is left, and the others what they are known to have", function()
    local queue = new_queue()
    local first = new_source(queue, 3)
    local second = new_source(queue, 2)
    local room = idle_room(10)
    assert.equal(3, room:take(first, math.huge))
    assert.same({ want = 10, need = 10 }, room.wants[first])
    assert.equal(2, room:take(second, math.huge))
    assert.same({ want = 3, need = 3 }, room.wants[first])
    assert.same({ want = 7, need = 7 }, room.wants[second])
    assert.is_true(room:has_free_slot())
  end)

  it("tells the jobs that can start at once from those fetched ahead, and gives them out once", function()
    local queue = new_queue(10, 1e-6)
    local first = new_source(queue)
    local second = new_source(queue)
    local room = idle_room(2)
    room:take(first, math.huge)
    assert.equal(0, room:take(second, math.huge))
    assert.same({ want = 42, need = 2 }, room.wants[first])
    assert.is_nil(room.wants[second])
  end)

  it("asks for one job from a source whose read has failed", function()
    local source = new_source(new_queue(100, 1e-6))
    source.read_failures = 1
    assert.equal(1, idle_room(10):take(source, math.huge))
  end)
end)
