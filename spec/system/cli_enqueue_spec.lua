local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local jobq = require("jobq")

describe("jobq enqueue", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)

  for _, runtime in ipairs({ "lua5.4", "luajit" }) do
    it("keeps numbers and text exact on " .. runtime, function()
      local cli = installed(lab, runtime)
      local text = '{"f":0.30000000000000004,"list":[null,false,9007199254740993],"max":9223372036854775807,'
        .. '"min":-9223372036854775808,"n":3,"s":"é\\u0000\\n"}'
      local args = { f = 0.1 + 0.2, list = { jobq.null, false, 9007199254740993 }, n = 3, s = "é\0\n" }
      args.max, args.min = math.maxinteger, math.mininteger
      local id = lab.q:id("job", args)
      assert.equal(id .. " queued\n", cli:ok({ "enqueue", "q", "job", text }))
      assert.same(args, lab.q:get(id).args)
      assert.same({ id = id, status = "duplicate" }, cli:json({ "enqueue", "q", "job", text }))
      assert.matches('"args":' .. text, cli:ok({ "show", "q", id, "--json" }), 1, true)
    end)
  end

  it("reads the word forever as a time, and as a name where a name belongs", function()
    local line = '{"name":"job","opts":{"id":"forever","group":"forever","timeout":"forever"}}'
    installed(lab):ok({ "enqueue", "q", "-", input = line })
    assert.same({ "forever", math.huge }, { lab.q:get("forever").group, lab.q:get("forever").opts.timeout })
  end)

  it("takes job options as people write them", function()
    local cli = installed(lab)
    cli:ok({ "enqueue", "q", "job", "--id", "low", "--priority", "-5", "--dedup", "forever" })
    cli:ok({ "enqueue", "q", "job", "--id", "plain" })
    cli:ok({ "enqueue", "q", "job", "--id", "later", "--at", "2096-02-29T09:30+02:00" })
    cli:ok({ "enqueue", "q", "job", "--id", "soon", "--delay", "2h" })
    assert.equal(3981339000, lab.q:get("later").run_at)
    assert.near(7200, lab.q:get("soon").run_at - lab.q:get("soon").enqueued_at, 0.01)
    assert.equal(-1, lab:redis("PTTL", "jobq:{q}:job:low"))
    assert.same({ "plain", "low" }, lab:drain())
    local function random_id()
      return cli:json({ "enqueue", "q", "job", "--dedup", "off" }).id
    end
    assert.not_equal(random_id(), random_id())
  end)

  it("refuses what it would have to guess at, and stores nothing", function()
    local cli = installed(lab)
    for expected, words in pairs({
      ["expected ':'"] = { "job", '{"a" 1}' },
      ["double quotes"] = { "job", "{user: 42}" },
      ["backslash"] = { "job", '{"path": "C:\\dir"}' },
      ["64 bits"] = { "job", '{"n": 9223372036854775808}' },
      ["not a JSON object"] = { "job", "[1]" },
      ["name is missing"] = { '{"user": 42}' },
      ["--replace needs --id"] = { "job", "--replace" },
      ["--attempts must be"] = { "job", "--attempts", "0" },
      ["not a duration"] = { "job", "--delay", "1,5" },
      ["with its zone"] = { "job", "--at", "2030-01-31 09:00" },
      ["not a time"] = { "job", "--at", "2030-02-30T09:00Z" },
      ["'20300131' is not a time"] = { "job", "--at", "20300131" },
      ["+99:99' is not a time"] = { "job", "--at", "2030-01-31T09:00+99:99" },
      ["- < users.jsonl"] = { "users.jsonl" },
      ["end the command with -"] = { "job", input = "{}\n" },
      ["'NaN' is not"] = { "job", '{"x": NaN}' },
      ["a comma comes"] = { "job", '{"x": 1,}' },
      ["line 1: this is a JSON array"] = { "job", "-", input = "[\n{}\n]\n" },
      ["UTF-16"] = { "job", "-", input = "\255\254{\0}\0" },
    }) do
      table.insert(words, 1, "q")
      table.insert(words, 1, "enqueue")
      assert.matches(expected, cli:refused(2, words), 1, true)
    end
    assert.same({}, lab:keys("*"))
  end)

  it("reads JSON Lines with a BOM, CRLF, blank lines and no last newline", function()
    local input = '\239\187\191{"n":1}\r\n\r\n  \r\n{"n":2}\r\n{"n":1}'
    local out = installed(lab):ok({ "enqueue", "q", "job", "-", input = input })
    assert.equal("2 queued, 1 duplicate, 0 replaced\n", out)
    assert.same({ lab.q:id("job", { n = 1 }), lab.q:id("job", { n = 2 }) }, lab:drain())
  end)

  it("reads whole jobs, whose options override the flags", function()
    local input =
      '{"name":"a","opts":{"id":9007199254740993,"delay":0}}\n\n{"name":"b","args":null,"opts":{"id":"b"}}\n'
    local out = installed(lab):ok({ "enqueue", "q", "-", "--delay", "1h", "--json", input = input })
    assert.equal('{"id":"9007199254740993","line":1,"status":"queued"}\n{"id":"b","line":3,"status":"queued"}\n', out)
    assert.equal("waiting", lab.q:get("9007199254740993").state)
    assert.equal("delayed", lab.q:get("b").state)
  end)

  it("reports every bad line by number, and sends none", function()
    local input = '{"name":"a"}\n\n{"name":\n{"name":"a","opts":{"dely":1}}\n{"user":1}\n{"name":"caf\233"}\n'
    local err = installed(lab):refused(2, { "enqueue", "q", "-", input = input })
    assert.matches('line 3: not JSON.*line 4: [^\n]*dely.*line 5: unknown key "user".*line 6: [^\n]*UTF%-8', err)
    assert.same({}, lab:keys("*"))
  end)

  it("says which lines a full queue did not take", function()
    assert(lab.q:configure({ max_waiting = 2 }))
    local input = '{"n":1}\n\n{"n":2}\n{"n":3}\n{"n":4}\n'
    local err, out = installed(lab):refused(1, { "enqueue", "q", "job", "-", input = input })
    assert.matches("line 4: .*lines not stored: 4%-5\n", err)
    assert.matches("^2 queued", out)
  end)

  it("waits for the result, the death or the time limit", function()
    local cli = installed(lab)
    assert.matches("has not ended", cli:refused(1, { "enqueue", "idle", "job", "--wait-timeout", "50ms" }))
    lab:worker('if args.n then return { twice = args.n * 2 } end return jobq.fatal("no n")')
    assert.equal('{"twice":42}\n', cli:ok({ "enqueue", "q", "job", '{"n": 21}', "--wait" }))
    assert.equal(4, cli:json({ "enqueue", "q", "job", '{"n": 2}', "--wait" }).job.result.twice)
    assert.matches("is dead: no n", cli:refused(1, { "enqueue", "q", "job", "--wait" }))
  end)

  it("waits for a pipe to show whether it has data", function()
    local command = ("%s enqueue q job --url %s"):format(installed(lab).path, lab.server.url)
    local said, status = lab:shell("(sleep 0.1; echo {}) | " .. command)
    assert.same({ 2, {} }, { status, lab:keys("*") }, said)
    assert.matches(" queued\n", (lab:shell("true | " .. command)))
  end)

  it("remarks on a job that will expire before it is due", function()
    local status, _, err = installed(lab):run({ "enqueue", "q", "job", "--delay", "1h", "--expires", "1s" })
    assert.same({ 0, true }, { status, err:find("before it is due") ~= nil })
  end)

  it("gives a way that works to repeat a job that left no record", function()
    local cli = installed(lab)
    cli:ok({ "enqueue", "q", "job", "--dedup", "1h" })
    lab:drain()
    assert.matches("add --dedup off", cli:refused(1, { "enqueue", "q", "job", "--wait" }), 1, true)
    assert.matches(" queued\n", cli:ok({ "enqueue", "q", "job", "--dedup", "off" }))
  end)
end)
