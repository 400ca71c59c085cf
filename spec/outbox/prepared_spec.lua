local Lab = require("spec.support.lab")
local exact = require("spec.support.exact")
local jobq = require("jobq")
local testing = require("jobq.testing")

describe("a prepared job", function()
  local lab = Lab.each_with_clock(before_each, after_each)

  local function statuses(...)
    local ids, said = assert(lab.client:enqueue_prepared({ ... }))
    return table.concat(said, " "), ids
  end

  it("is one line of ASCII, made without Redis, that gives the job which enqueue would", function()
    local args =
      { text = "é\n😀", bytes = "\255", big = 2 ^ 53, list = { 0.5, jobq.null }, map = { [2] = 1 }, none = {} }
    local options = { priority = 3, backoff = { 1, 2 }, timeout = math.huge, meta = { a = 1 }, group = "g", delay = 60 }
    local offline = testing.client():use(function(request)
      request.opts.keep = 5
    end)
    local line = assert(offline:queue("q", { attempts = 7 }):prepare("job", args, options))
    assert.is_nil(line:find("[^ -~]"))
    local said, ids = statuses(line)
    local prepared = lab.q:get(ids[1])
    assert(said == "queued" and lab.q:cancel(ids[1]))
    options.keep, options.attempts = 5, 7
    local enqueued = lab.q:get((assert(lab.q:enqueue("job", args, options))))
    for _, field in ipairs({ "id", "args", "opts", "meta", "group", "state" }) do
      assert.equal(exact(enqueued[field]), exact(prepared[field]))
    end
  end)

  for _, partitions in ipairs({ 1, 4 }) do
    it(("is accepted once within a day, whatever became of it, on %d partitions"):format(partitions), function()
      assert(lab.q:configure({ partitions = partitions }))
      local first, second = lab.q:prepare("job", {}, { dedup = 0 }), lab.q:prepare("job", {}, { dedup = 0 })
      local random = '{"queue":"q","token":"a","name":"job","opts":{"dedup":false}}'
      assert.equal("queued duplicate queued duplicate", (statuses(first, first, random, random)))
      assert.equal(2, #lab:drain())
      lab.clock:step(86000)
      assert.equal("duplicate duplicate queued", (statuses(first, random, second)))
      assert.equal(1, #lab:drain())
      lab.clock:step(90000)
      assert.same({}, lab:keys("*token*"))
    end)
  end

  it("merges as its request would, in an ordered group too, and keeps its answer's id", function()
    assert(lab.q:configure({ ordered = true }))
    local function switch(on)
      return lab.q:prepare("switch", { on = on }, { group = "lamp" })
    end
    local last = switch(true)
    local said, ids = statuses(switch(true), switch(false), last, switch(true))
    assert.same({ "queued queued queued duplicate", ids[3] }, { said, ids[4] })
    assert.same({ "duplicate", { ids[3] } }, { statuses(last) })
    assert.are_not.equal(ids[1], ids[3])
  end)

  it("keeps its token while it is refused, and answers for many queues as enqueue_many does", function()
    assert(lab.q:configure({ max_waiting = 1 }))
    local lines = { lab.client:queue("other"):prepare("job"), lab.q:prepare("a"), (lab.q:prepare("b")) }
    local none, message, code, ids, said = lab.client:enqueue_prepared(lines)
    assert.same({ nil, "queue_full", 3, { "queued", "queued", false } }, { none, code, #ids, said })
    assert.matches("^line 3: the job", message)
    lab:drain()
    assert.equal("duplicate duplicate queued", (statuses(lines[1], lines[2], lines[3])))
    assert.same({ {}, {} }, { lab.client:enqueue_prepared({}) })
  end)

  it("can be written by another program, or taken from an export", function()
    local at = math.floor(lab:now()) + 600
    local said, ids = statuses(
      '\239\187\191 { "queue": "q", "token": "0b5c-42", "name": "job", "args": {"n": 1}, "group": null }\r\n',
      ('{"queue":"q","token":"b","id":7,"name":"job","state":"delayed","run_at":%d,"enqueued_at":%d.5}'):format(
        at,
        at - 9
      )
    )
    assert.same(
      { "queued queued", { lab.q:id("job", { n = 1 }), "7" }, at },
      { said, ids, math.floor(lab.q:get(7).run_at) }
    )
  end)

  it("that this release has stored keeps its meaning", function()
    local lines = {}
    for line in io.lines("spec/fixtures/prepared.jsonl") do
      table.insert(lines, line)
    end
    local _, ids = statuses((table.unpack or unpack)(lines))
    local plain, rich = lab.q:get(ids[1]), lab.q:get(ids[2])
    assert.same({ "c6a933f0baacd47ad6d72ddca640d904", { user = 42 } }, { plain.id, plain.args })
    assert.same({ { text = "é", bytes = "\255" }, "g", { trace = "t" } }, { rich.args, rich.group, rich.meta })
    assert.same({ { 1, 60 }, math.huge, "delayed" }, { rich.opts.backoff, rich.opts.timeout, rich.state })
  end)

  it("that is bad is refused by its line's number, and nothing is stored", function()
    local good = lab.q:prepare("job")
    local function with(fields)
      return '{"queue":"q","token":"t","name":"job",' .. fields .. "}"
    end
    for expected, line in pairs({
      ["must be a string, got number"] = 5,
      ["not JSON: a string is not closed"] = good:sub(1, -3),
      ["not a JSON object"] = "[1]",
      ['"token" must be'] = '{"queue":"q","name":"job"}',
      ['"queue" must be'] = '{"queue":"a b","token":"t","name":"job"}',
      ['a job needs its "name"'] = '{"queue":"q","token":"t"}',
      ['unknown key "arguments"'] = with('"arguments":{}'),
      ['"args" must be an object'] = with('"args":"{}"'),
      ["args must have only string keys"] = with('"args":[1]'),
      ["unknown job option 'retries'"] = with('"opts":{"retries":1}'),
      ['"group" belongs beside "opts"'] = with('"opts":{"group":"g"}'),
      ["the id is empty"] = with('"id":""'),
      ['"$bytes" must be'] = with('"args":{"a":{"$bytes":"x"}}'),
      ["only a job that has never run"] = with('"state":"dead"'),
    }) do
      local code, message = Lab.code(lab.client:enqueue_prepared({ good, line }))
      assert.matches("invalid line 2: " .. expected, code .. " " .. message, 1, true)
    end
    assert.equal("invalid", (Lab.code(lab.q:prepare("job", { f = print }))))
    assert.same({}, lab:keys("*"))
  end)

  it("is not sent once an earlier one of its group has been refused, although they take a call each", function()
    local large = { text = ("x"):rep(700000) }
    assert(lab.q:configure({ ordered = true, group_max_waiting = 1 }))
    assert(lab.q:enqueue("job", large, { id = "first", group = "full" }))
    local lines = {}
    for i, options in ipairs({ { group = "full" }, { id = "first", group = "full" }, { group = "other" } }) do
      lines[i] = assert(lab.q:prepare("job", large, options))
    end
    local _, said, refusals = lab.client:enqueue_prepared(lines, { partial = true })
    assert.same({ false, false, "queued" }, said)
    assert.same({ "queue_full", "queue_full" }, { refusals[1].code, refusals[2].code })
  end)

  for _, limit in ipairs({ "max_waiting", "group_max_waiting" }) do
    it(("does not merge with an earlier one across one that %s has refused"):format(limit), function()
      assert(lab.q:configure({ ordered = true, [limit] = 1 }))
      local lines = {}
      for i, state in ipairs({ "on", "off", "on" }) do
        lines[i] = assert(lab.q:prepare("switch", { state = state }, { group = "lamp" }))
      end
      local _, said, refusals = lab.client:enqueue_prepared(lines, { partial = true })
      assert.same({ { "queued", false, false }, "queue_full" }, { said, refusals[3].code })
    end)
  end
end)
