local Lab = require("spec.support.lab")

describe("paging a queue that changes", function()
  local lab = Lab.each(before_each, after_each)

  --- Returns how often each id was listed. `between` is called after each page but the last.
  local function walk(state, limit, between, q)
    local seen, pages, cursor = {}, 0, nil
    repeat
      local records
      records, cursor = assert((q or lab.q):list(state, { cursor = cursor, limit = limit }))
      for _, record in ipairs(records) do
        seen[record.id] = (seen[record.id] or 0) + 1
      end
      pages = pages + 1
      assert.is_true(pages < 1000)
      if cursor and between then
        between(pages, records)
      end
    until not cursor
    return seen
  end

  local function assert_once(seen, ids, gone)
    local checked = 0
    for _, id in ipairs(ids) do
      if not (gone and gone[id]) then
        assert.equal(1, seen[id], id)
        checked = checked + 1
      end
    end
    assert.is_true(checked > 0)
  end

  local function add(count, prefix, options)
    local jobs = {}
    for i = 1, count do
      jobs[i] = { "job", { n = i }, options and options(i) or {} }
      jobs[i][3].id, jobs[i][3].dedup = ("%s %d:\255"):format(prefix, i), false
    end
    return assert(lab.q:enqueue_many(jobs))
  end

  local function work(count, gone)
    local worker = lab.client:worker({ queues = { "q" } })
    worker:handle("job", function(_, job)
      gone[job.id] = true
    end)
    assert(worker:run({ max_jobs = count, burst = true }))
  end

  for _, partitions in ipairs({ 1, 4 }) do
    for _, worked in ipairs({ 3, 15 }) do
      it(("lists each waiting job once, on %d partitions, with %d run a page"):format(partitions, worked), function()
        assert(lab.q:configure({ partitions = partitions }))
        local gone = {}
        local ids = add(300, "a", function(i)
          return { priority = i % 5 == 0 and i % 3 - 1 or nil }
        end)
        local seen = walk("waiting", 10, function(page)
          if page <= 12 then
            work(worked, gone)
          end
        end)
        assert_once(seen, ids, gone)
      end)
    end
  end

  it("lists each waiting job once while groups take their turns", function()
    assert(lab.q:configure({ partitions = 2 }))
    local gone = {}
    local ids = add(300, "a", function(i)
      return { group = i % 4 > 0 and "g" .. i % 7 or nil }
    end)
    local seen = walk("waiting", 10, function()
      work(5, gone)
    end)
    assert_once(seen, ids, gone)
  end)

  it("is not misled by the next job being cancelled, or run and enqueued again", function()
    local ids, gone = add(60, "a"), {}
    local seen = walk("waiting", 10, function(page)
      if page == 1 then
        work(11, gone)
        assert(lab.q:enqueue("job", {}, { id = ids[11], dedup = false }))
      elseif page <= 3 then
        local following = ids[page == 2 and 22 or 33]
        gone[following] = assert(lab.q:cancel(following))
        assert(page == 2 or lab.q:enqueue("job", {}, { id = following, dedup = false }))
      end
    end)
    assert_once(seen, ids, gone)
    lab:drain()
    assert.equal(0, lab.q:stats().waiting)
  end)

  it("lists every job to a caller who cancels what is listed", function()
    local ids = add(200, "a", function(i)
      return { priority = i % 2 }
    end)
    assert_once(
      walk("waiting", 7, function(_, records)
        for _, record in ipairs(records) do
          assert(lab.q:cancel(record.id))
        end
      end),
      ids
    )
  end)

  for _, moved_after in ipairs({ 1, 3, 5 }) do
    it("follows due jobs that a worker makes ready after page " .. moved_after, function()
      local gone, ids = {}, add(30, "a")
      local due = add(40, "b", function(i)
        return { delay = 0.01, priority = i % 3 - 1 }
      end)
      Lab.eventually(function()
        return lab.q:stats().waiting == 70
      end)
      local seen = walk("waiting", 10, function(page)
        if page == moved_after then
          work(1, gone)
          assert.equal(0, lab:redis("ZCARD", "jobq:{q}:delayed"))
        end
      end)
      assert_once(seen, ids, gone)
      assert_once(seen, due, gone)
    end)
  end

  it("lists each delayed job once, also among equal times", function()
    local ids, gone = add(50, "a", function()
      return { delay = 3600 }
    end), {}
    for _, id in ipairs(ids) do
      lab:redis("ZADD", "jobq:{q}:delayed", "4000000000000000", id)
    end
    local seen = walk("delayed", 6, function(page, records)
      gone[records[1].id] = assert(lab.q:cancel(records[1].id))
      gone[ids[page * 5]] = lab.q:cancel(ids[page * 5]) or gone[ids[page * 5]]
    end)
    assert_once(seen, ids, gone)
  end)

  it("lists each finished job once while more finish", function()
    local ids = add(80, "a", function()
      return { keep = 600 }
    end)
    work(40, {})
    local seen = walk("done", 6, function()
      work(3, {})
    end)
    assert_once(seen, { (table.unpack or unpack)(ids, 1, 40) })
  end)

  it("merges partitions by time, also for a client that does not know them yet", function()
    assert(lab.q:configure({ partitions = 8 }))
    local function assert_order(state, ids)
      local q, listed, cursor = lab:connect():queue("q"), {}, nil
      repeat
        local records
        records, cursor = assert(q:list(state, { cursor = cursor, limit = 25 }))
        assert.is_true(#records == 25 or not cursor)
        for _, record in ipairs(records) do
          listed[#listed + 1] = record.id
        end
      until not cursor
      assert.same(ids, listed)
    end
    assert_order(
      "delayed",
      add(120, "a", function(i)
        return { delay = 3600 + 60 * i }
      end)
    )
    local died = {}
    add(60, "b", function()
      return { attempts = 1 }
    end)
    for _ = 1, 60 do
      table.insert(died, 1, lab:drain(error, { max_jobs = 1 })[1])
    end
    assert_order("dead", died)
  end)

  it("lists each running job once while others end", function()
    local ids = add(2500, "a")
    lab:redis("DEL", "jobq:{q}:queue")
    for _, id in ipairs(ids) do
      lab:redis("HSET", "jobq:{q}:running", id, "1 worker")
    end
    local seen = walk("running", 100, function(_, records)
      for i = 1, 90 do
        lab:redis("HDEL", "jobq:{q}:running", records[i].id)
      end
    end)
    assert_once(seen, ids)
  end)

  it("works, as stats does, for a Redis user who may only read", function()
    local gone = {}
    local ids = add(60, "a", function(i)
      return { priority = i % 3 }
    end)
    lab:redis("ACL", "SETUSER", "reader", "on", ">secret", "~*", "+@read", "+@scripting", "+@connection", "+time")
    finally(function()
      lab:redis("ACL", "DELUSER", "reader")
    end)
    local q = lab:connect({ url = (lab.server.url:gsub("//", "//reader:secret@")) }):queue("q")
    assert.is_true(assert(q:stats()).oldest_age > 0)
    local seen = walk("waiting", 10, function()
      work(4, gone)
    end, q)
    assert_once(seen, ids, gone)
  end)
end)
