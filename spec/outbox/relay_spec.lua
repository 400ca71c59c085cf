local Lab = require("spec.support.lab")
local core = require("jobq.core")
local databases = require("spec.support.databases")
local outbox = require("jobq.outbox")
local to_source = require("spec.support.to_source")

local PLACES = {
  SQLite = function(lab)
    return { "sqlite3", lab:path(".db") }
  end,
  PostgreSQL = databases.start_postgres,
  ["a Redis list"] = function(lab)
    return { "redis", lab.server.socket }
  end,
}

-- A relay that is killed at its Nth point: before or after a read, an enqueue or a delete.
local DOOMED = [[
local database, left = require("spec.support.databases").open(%s), %d
local function point()
  left = left - 1
  assert(left ~= 0 or require("jobq.process").kill(core.pid(), "KILL"))
end
local callbacks = {}
for name, callback in pairs(database.callbacks) do
  callbacks[name] = function(...)
    point()
    local result = callback(...)
    point()
    return result
  end
end
assert(require("jobq.outbox").relay(jobq.new({ url = URL, timeout = 20 }), callbacks))
]]

local function prepare(q, first, last, options)
  local lines = {}
  for n = first, last do
    lines[#lines + 1] = assert(q:prepare("job", { n = n, text = "it's \\ \0 é" }, options or { dedup = false }))
  end
  return lines
end

for name, start in pairs(PLACES) do
  describe("#not_5_5 an outbox in " .. name, function()
    local lab = Lab.each(before_each, after_each)
    local place, database

    before_each(function()
      place = start(lab)
      database = databases.open(place)
      lab:defer(database.close)
      database.create()
    end)

    it("makes a job of each committed row in order, and passes over those that are refused for good", function()
      assert(lab.q:enqueue("other", {}, { id = "taken", delay = 600 }))
      database.transaction(prepare(lab.q, 1, 600), true)
      database.transaction(prepare(lab.q, 9000, 9010), false)
      database.transaction({ "{", prepare(lab.q, 0, 0, { id = "taken" })[1] }, true)
      database.transaction(prepare(lab.q, 601, 1200), true)
      assert.equal(1200, outbox.relay(lab.client, database.callbacks))
      assert.equal(0, outbox.relay(lab.client, database.callbacks))
      assert.matches("^not JSON.*\nthe id 'taken' is in use", table.concat(database.rejections(), "\n"))
      local count = 0
      lab:drain(function(args)
        count = count + 1
        assert.same({ n = count, text = "it's \\ \0 é" }, args)
      end)
      assert.same({ 1200, 1200 }, { count, lab.q:stats().totals.done })
    end)

    it("makes one job of each although relays are killed at every point, and run side by side", function()
      database.transaction(prepare(lab.q, 1, 3200), true)
      for point = 1, 6 do
        assert.equal("signal", (lab:lua(DOOMED:format(to_source(place), point)):wait()))
        lab:drain()
      end
      local relays = { lab:lua(DOOMED:format(to_source(place), -1)), lab:lua(DOOMED:format(to_source(place), -1)) }
      for _, relay in ipairs(relays) do
        assert.same({ "exit", 0 }, { relay:wait() }, relay:output())
      end
      lab:drain()
      local totals = lab.q:stats().totals
      assert.same({ 3200, 3200, {} }, { totals.queued, totals.done, database.callbacks.read(1) })
      assert.is_true(totals.duplicates >= 500)
    end)
  end)
end

describe("the relay", function()
  local lab = Lab.each(before_each, after_each)
  local rows, callbacks, rejected

  local function store(lines)
    for _, line in ipairs(lines) do
      table.insert(rows, { key = core.token(), line = line })
    end
  end

  before_each(function()
    rows, rejected, callbacks = {}, {}, {}
    function callbacks.read(limit)
      return table.move(rows, 1, math.min(limit, #rows), 1, {})
    end
    function callbacks.delete(keys)
      local is_deleted, left = {}, {}
      for _, key in ipairs(keys) do
        is_deleted[key] = true
      end
      for _, row in ipairs(rows) do
        left[#left + 1] = not is_deleted[row.key] and row or nil
      end
      rows = left
    end
    function callbacks.reject(_, message)
      table.insert(rejected, message)
    end
  end)

  it("gets past rejected rows that stay, and rejects each once in a call", function()
    for i = 1, 700 do
      store({ i % 2 == 0 and "bad" or false })
    end
    store(prepare(lab.q, 1, 3))
    assert.same({ 3, 700, 700 }, { outbox.relay(lab.client, callbacks), #rejected, #rows })
  end)

  it("leaves the rows of a full queue in their order, and moves the others", function()
    local other = lab.client:queue("other")
    assert(lab.q:configure({ max_waiting = 2 }))
    store(prepare(lab.q, 1, 900))
    store(prepare(other, 1, 5))
    local delete = callbacks.delete
    function callbacks.delete(keys)
      assert(lab.q:configure({ max_waiting = false }))
      delete(keys)
    end
    local _, message, code, moved = outbox.relay(lab.client, callbacks)
    assert.same({ "queue_full", 7, 5, {} }, { code, moved, other:stats().waiting, rejected }, message)
    assert.equal(898, outbox.relay(lab.client, callbacks))
    for n, job in ipairs((lab.q:list("waiting", { limit = 900 }))) do
      assert.equal(n, job.args.n)
    end
  end)

  it("keeps every row while Redis is full or out of reach", function()
    store(prepare(lab.q, 1, 3))
    assert(lab.q:resume())
    lab:redis("CONFIG", "SET", "maxmemory", "1")
    assert.equal("full", (Lab.code(outbox.relay(lab.client, callbacks))))
    local client = lab:connect({ timeout = 0.1 })
    lab.server:kill()
    assert.equal("unavailable", (Lab.code(outbox.relay(client, callbacks))))
    assert.same({ 3, {} }, { #rows, rejected })
  end)

  it("stops if a callback fails, or if delete removes nothing", function()
    store(prepare(lab.q, 1, 3))
    callbacks.delete = function() end
    assert.matches("still gives the row", select(2, Lab.code(outbox.relay(lab.client, callbacks))))
    function callbacks.read()
      return nil, "no connection"
    end
    assert.equal("the outbox's read failed: no connection", select(2, Lab.code(outbox.relay(lab.client, callbacks))))
    assert.equal(3, lab.q:stats().waiting)
  end)

  it("raises on a missing callback, and on rows of another form", function()
    rows = { "a line" }
    assert.error_matches(function()
      outbox.relay(lab.client, callbacks)
    end, "read must return a list of rows")
    callbacks.reject = nil
    assert.error_matches(function()
      outbox.relay(lab.client, callbacks)
    end, "option 'reject' must be a function")
  end)
end)
