local Lab = require("spec.support.lab")
local cron = require("jobq.util.cron")
local next_tick = dofile("src/scripts/features/schedules/cron.lua").next_tick

describe("a cron expression", function()
  local FROM = 1798202533 -- Friday 2026-12-25 12:42:13 UTC

  for expression, expected in pairs({
    ["* * * * *"] = "2026-12-25 12:43, 2026-12-25 12:44",
    [" */20\t9-17 * * *\r\n"] = "2026-12-25 13:00, 2026-12-25 13:20",
    ["5,50 3/10 * * *"] = "2026-12-25 13:05, 2026-12-25 13:50",
    ["0 9 * * Mon-FRI"] = "2026-12-28 09:00, 2026-12-29 09:00",
    ["0 0 * * sat-sun"] = "2026-12-26 00:00, 2026-12-27 00:00",
    ["0 0 * * 7"] = "2026-12-27 00:00, 2027-01-03 00:00",
    ["0 0 31 feb,April,may *"] = "2027-05-31 00:00, 2028-05-31 00:00",
    ["0 0 29 2 *"] = "2028-02-29 00:00, 2032-02-29 00:00",
    ["0 0 1 * tue"] = "2026-12-29 00:00, 2027-01-01 00:00",
    ["0 0 */2 * tue"] = "2026-12-29 00:00, 2027-01-05 00:00",
    ["0 0 30 2 mon"] = "2027-02-01 00:00, 2027-02-08 00:00",
    ["@Daily"] = "2026-12-26 00:00, 2026-12-27 00:00",
    ["@weekly"] = "2026-12-27 00:00, 2027-01-03 00:00",
    ["@monthly"] = "2027-01-01 00:00, 2027-02-01 00:00",
    ["@yearly"] = "2027-01-01 00:00, 2028-01-01 00:00",
  }) do
    it("ticks at " .. expected, function()
      local timing = assert(cron.compile(expression))
      local first = next_tick(timing, FROM * 1e6)
      local format = "!%Y-%m-%d %H:%M"
      assert.equal(expected, os.date(format, first / 1e6) .. ", " .. os.date(format, next_tick(timing, first) / 1e6))
    end)
  end

  it("agrees with the C library's calendar on every month's end for 130 years", function()
    local timing, tick = cron.compile("0 0 1 * *"), FROM * 1e6
    for month = 0, 130 * 12 do
      tick = next_tick(timing, tick)
      assert.equal(
        ("%d-%02d-01"):format(2027 + math.floor(month / 12), month % 12 + 1),
        os.date("!%Y-%m-%d", tick / 1e6)
      )
    end
  end)
end)

describe("a schedule", function()
  local lab = Lab.each(before_each, after_each)

  it("is refused with the field that is wrong", function()
    for expression, cause in pairs({
      ["60 * * * *"] = "minute field",
      ["* 5-1 * * *"] = "hour field",
      ["* * 0 * *"] = "day of month field",
      ["* * * smarch *"] = "month field",
      ["* * * * 8"] = "day of week field",
      ["*/0 * * * *"] = "minute field",
      ["1,,2 * * * *"] = "minute field",
      ["0 0 * * * *"] = "6 fields",
      ["0 0 * * 1" .. (" "):rep(1020) .. "x"] = "longer than 1,024 bytes",
      ["@reboot"] = "1 fields",
      ["0 0 30 2 *"] = "never matches.*day of month",
    }) do
      local code, message = Lab.code(lab.q:schedule("k", { cron = expression, name = "job" }))
      assert.equal("invalid", code)
      assert.matches(cause, message)
    end
    assert.same({}, lab.q:schedules())
  end)

  it("gives one job a tick among three workers, of which one is killed", function()
    local workers = {}
    for i = 1, 3 do
      workers[i] = lab:worker([[note("tick", job.id, args.kind) ]], {
        lease = 1,
        setup = [[assert(client:queue("q"):schedule("beat", { every = 1, name = "job", args = { kind = "x" } }))]],
      })
    end
    lab:await_stat("done", 2)
    workers[1]:kill()
    local ticks = lab:await_notes("tick", 5)
    local first = tonumber(ticks[1]:match("^schedule:beat:(%d+000) x$"))
    for i = 1, 5 do
      assert.equal(("schedule:beat:%d x"):format(first + (i - 1) * 1000), ticks[i])
    end
  end)

  it("is unchanged by being registered again, and collapses missed ticks into one", function()
    local schedule = { cron = "@yearly", name = "job", args = { n = 1 }, opts = { keep = 60, priority = 2 } }
    assert.is_true(lab.q:schedule("k", schedule))
    local listed = lab.q:schedules()
    assert.same(
      { { key = "k", cron = "@yearly", name = "job", args = { n = 1 }, next_at = listed[1].next_at } },
      listed
    )
    assert.equal("01-01 00:00", os.date("!%m-%d %H:%M", listed[1].next_at))

    lab:redis("ZADD", "jobq:{q}:ticks", "946684800000000", "k") -- as if no worker had run since 2000
    assert.is_true(lab.q:schedule("k", schedule))
    assert.equal(946684800, lab.q:schedules()[1].next_at)
    assert.same({ "schedule:k:946684800000" }, lab:drain())
    assert.same({ listed, "done" }, { lab.q:schedules(), lab.q:get("schedule:k:946684800000").state })

    assert.is_true(lab.q:schedule("k", { every = 60, name = "job" }))
    assert.is_true(lab.q:schedules()[1].next_at <= lab:now() + 60)
    assert.is_true(lab.q:unschedule("k"))
    assert.same({ "not_found", {} }, { Lab.code(lab.q:unschedule("k")), lab:keys("*:schedule:k") })
  end)

  it("goes on ticking while the only worker is in a long job", function()
    assert(lab.q:schedule("k", { every = 0.2, name = "job" }))
    lab:worker([[await("never")]])
    assert.is_true(Lab.eventually(function()
      return lab.q:stats().waiting >= 3
    end))
  end)
end)
