-- Schedules in time zones. The C library, through `date`, is the reference.
local Lab = require("spec.support.lab")
local compile = require("jobq.util.cron").compile
local posix_tz = require("jobq.util.posix_tz")
local zone = require("jobq.util.zone")

local cron = dofile("src/scripts/features/schedules/cron.lua")
local NOW, FOLDER = 1800000000, "/usr/share/zoneinfo/"

local function changes_of(offsets)
  local changes = {}
  for time, offset in offsets:gmatch("(%d+):(%-?%d+)") do
    changes[#changes + 1] = { time = tonumber(time), offset = tonumber(offset) }
  end
  return changes
end

describe("a zone file", function()
  local lab = Lab.each(before_each, after_each, true)

  --- The offsets that the C library gives for times.
  local function reference(name, times)
    local input = Lab.write(lab:path(), "@" .. table.concat(times, "\n@") .. "\n")
    local offsets, printed = {}, lab:shell(("TZ='%s' date -f %s +%%z"):format(name, input))
    for sign, hours, minutes in printed:gmatch("([+-])(%d%d)(%d%d)") do
      offsets[#offsets + 1] = (sign == "-" and -1 or 1) * (tonumber(hours) * 3600 + tonumber(minutes) * 60)
    end
    return offsets
  end

  local function compare(name, changes, now)
    local times, expected = {}, {}
    for i, change in ipairs(changes) do
      local from, to = math.max(change.time, now), changes[i + 1] and changes[i + 1].time - 1 or now + 3e8
      for part = 0, from <= to and 8 or -1 do
        times[#times + 1], expected[#expected + 1] = ("%.0f"):format(from + (to - from) * part / 8), change.offset
      end
    end
    assert.same(reference(name, times), expected, name)
  end

  it("gives the offsets that the C library does, from its list and from its rule", function()
    local names = "UTC Europe/Berlin Europe/Dublin America/New_York America/Nuuk America/Santiago America/Havana "
      .. "Australia/Lord_Howe Pacific/Chatham Asia/Kathmandu Asia/Jerusalem Asia/Gaza Africa/Casablanca Africa/Cairo "
      .. "Antarctica/Troll Pacific/Apia Etc/GMT+12"
    for name in names:gmatch("%S+") do
      for _, now in ipairs({ 1300000000, NOW, 2100000000, 4000000000 }) do
        compare(name, changes_of(assert(zone.parse(Lab.read(FOLDER .. name), now))), now)
      end
    end
  end)

  it("may have each form of date in its rule", function()
    for _, rule in ipairs({ "AAA3BBB,J59/0,J60/25", "AAA-3:30BBB-5,59,300/-1:30", "<-03>3<-02>,M11.5.6/50,M2.5.1" }) do
      local changes = {}
      for i, change in ipairs(assert(posix_tz.changes(rule, 2025, 2038))) do
        changes[i] = { time = change[1], offset = change[2] }
      end
      compare(rule, changes, NOW)
    end
  end)

  it("is refused if it is cut short anywhere", function()
    local bytes = Lab.read(FOLDER .. "Asia/Kathmandu")
    for length = 0, #bytes - 1 do
      assert.matches("not a whole zone file", select(2, zone.parse(bytes:sub(1, length), NOW)))
    end
  end)
end)

describe("ticks across clock changes", function()
  --- Walks through the minutes round a change, and applies the documented rules to each.
  local function expected_ticks(minute, hours, change, before)
    local ticks, latest = {}, nil
    local function matches(wall)
      return wall % 3600 == minute * 60
        and (hours == "*" or hours:find("%f[%d]" .. math.floor(wall / 3600) % 24 .. "%f[%D]"))
    end
    for time = change.time - 86400 + 60, change.time + 86400, 60 do
      local wall, fires = time + (time < change.time and before.offset or change.offset), false
      for shown = hours ~= "*" and latest and latest + 60 or wall, wall, 60 do
        fires = fires or matches(shown)
      end
      if hours == "*" and time == change.time and change.offset > before.offset then -- It leaves no gap.
        local skipped = (minute * 60 - time - before.offset) % 3600
        fires = fires or skipped < change.offset - before.offset and skipped < (minute * 60 - wall) % 3600
      end
      ticks[#ticks + 1], latest = fires and time or nil, math.max(latest or wall, wall)
    end
    return ticks
  end

  local function ticks_between(timing, offsets, from, to)
    local ticks, tick = {}, cron.next_tick(timing, from * 1e6, offsets)
    while tick <= to * 1e6 do
      ticks[#ticks + 1], tick = tick / 1e6, cron.next_tick(timing, tick, offsets)
    end
    return ticks
  end

  for expression, case in pairs({
    ["*/10 0-23 * * *"] = { zone = "Europe/Berlin", longest = 600 },
    ["0 */12 * * *"] = { zone = "America/Santiago", longest = 13 * 3600 },
    ["0 */2 * * *"] = { zone = "America/New_York", longest = 3 * 3600 },
    ["0 * * * *"] = { zone = "Australia/Lord_Howe", longest = 5400 },
  }) do
    it(("leave no gap in '%s' in %s"):format(expression, case.zone), function()
      local offsets = assert(zone.parse(Lab.read(FOLDER .. case.zone), NOW))
      for i = 2, 3 do
        local time = changes_of(offsets)[i].time
        local ticks = ticks_between(assert(compile(expression, case.zone)), offsets, time - 86400, time + 86400)
        for position = 2, #ticks do
          local gap = ticks[position] - ticks[position - 1]
          assert(gap > 0 and gap <= case.longest, gap)
        end
      end
    end)
  end

  for name in ("Europe/Berlin America/New_York America/Santiago Australia/Lord_Howe Antarctica/Troll"):gmatch("%S+") do
    it("are neither doubled nor lost in " .. name, function()
      local offsets = assert(zone.parse(Lab.read(FOLDER .. name), NOW))
      local changes = changes_of(offsets)
      for i = 2, 3 do
        local from, to = changes[i].time - 86400, changes[i].time + 86400
        for hours in ("* 0 1 2 3 23 1,2,3"):gmatch("%S+") do
          for _, minute in ipairs({ 0, 15, 30, 59 }) do
            local timing = assert(compile(("%d %s * * *"):format(minute, hours), name))
            local expected = expected_ticks(minute, hours, changes[i], changes[i - 1])
            assert.same(expected, ticks_between(timing, offsets, from, to), minute .. " " .. hours)
            for start = changes[i].time - 7200, changes[i].time + 7200, 900 do -- as when it is registered then
              local tick = cron.next_tick(timing, start * 1e6, offsets) / 1e6
              for _, other in ipairs(expected) do
                assert.is_false(other > start and other < tick)
              end
              assert.is_true(tick > start)
            end
          end
        end
      end
    end)
  end

  it("are as the docs say for 02:30 in Berlin, and reach past the stored offsets", function()
    local offsets = assert(zone.parse(Lab.read(FOLDER .. "Europe/Berlin"), NOW))
    local function after(expression, time)
      return os.date("!%Y-%m-%d %H:%M", cron.next_tick(compile(expression, "Europe/Berlin"), time * 1e6, offsets) / 1e6)
    end
    assert.equal("2027-03-28 01:00", after("30 2 * * *", 1806195600 - 1))
    assert.equal("2027-10-31 00:30", after("30 2 * * *", 1824944400 - 3600))
    assert.equal("2027-11-01 01:30", after("30 2 * * *", 1824944400 - 1800))
    assert.equal("2032-02-28 23:00", after("0 0 29 2 */7", NOW))
    assert.equal("2060-02-28 23:00", after("0 0 29 2 */7", 1970000000))
  end)
end)

describe("a schedule with a zone", function()
  local lab = Lab.each(before_each, after_each)
  local DAILY = { cron = "0 12 * * *", tz = "Asia/Kathmandu", name = "job" }

  local function time_of_next()
    return os.date("!%H:%M", lab.q:schedules()[1].next_at)
  end

  local function renew(environment)
    lab:redis("ZADD", "jobq:{q}:zones", "XX", "0", DAILY.tz)
    lab:redis("HSET", "jobq:{q}:meta", "due", "0")
    local worker = lab:worker("", { interpreter = { "env", environment, Lab.LUA }, run = "{ burst = true }" })
    worker:wait()
    return worker:output()
  end

  it("ticks by that zone whatever the worker's own is, on a partitioned queue too", function()
    assert(lab.q:configure({ partitions = 3 }))
    assert(lab.q:schedule("noon", DAILY))
    assert.same({ "Asia/Kathmandu", "06:15" }, { lab.q:schedules()[1].tz, time_of_next() })
    assert.equal("zones", lab:redis("HGET", "jobq:{q}:meta", "features"))
    lab:redis("ZADD", "jobq:{q}:ticks", "1000", "noon")
    assert.equal("", renew("TZ=America/Los_Angeles"))
    assert.same({ 1, "06:15" }, { lab.q:stats().totals.done, time_of_next() })
    assert(lab.q:schedule("noon", { cron = DAILY.cron, name = "job" }))
    assert.same({ nil, "12:00" }, { lab.q:schedules()[1].tz, time_of_next() })
  end)

  it("follows the workers' zone files, does without them, and leaves nothing once it is gone", function()
    assert(lab.q:schedule("noon", DAILY))
    assert.matches("cannot renew .* install the package tzdata", renew("TZDIR=" .. lab.dir))
    assert.equal("06:15", time_of_next())
    lab:shell(("mkdir %s/Asia && cp %sAsia/Tokyo %s/Asia/Kathmandu"):format(lab.dir, FOLDER, lab.dir))
    assert.equal("", renew("TZDIR=" .. lab.dir))
    assert.equal("03:00", time_of_next())
    assert(lab.q:unschedule("noon"))
    renew("TZDIR=/nowhere")
    assert.equal(0, lab:redis("EXISTS", "jobq:{q}:zones", "jobq:{q}:offsets"))
  end)

  it("fires once at a change that skips its time, and next on the following day", function()
    assert(lab.q:schedule("noon", DAILY))
    local partition, change = lab.q._partitions.list[1], nil
    Lab.eventually(function() -- The clock is to go from 11:00 to 13:00 in a moment, which must not pass unstored.
      change = math.floor(lab:now()) + 2
      local offset = 11 * 3600 - change % 86400
      local offsets = ("0:%d %d:%d"):format(offset, change, offset + 7200)
      assert(lab.client._router:call(partition:request("renew_zone", { DAILY.tz, offsets })))
      return lab.q:schedules()[1].next_at == change
    end)
    lab:worker([[note("ran", job.id)]])
    assert.same({ ("schedule:noon:%d000"):format(change) }, lab:await_notes("ran"))
    assert.same({ change + 23 * 3600, 1 }, { lab.q:schedules()[1].next_at, lab.q:stats().totals.queued })
  end)

  it("is refused for what is no zone, and stores nothing", function()
    local refusals = {
      ["Mars/Olympus"] = "there is no time zone 'Mars/Olympus'",
      ["europe/berlin"] = "with the capitals",
      ["Europe"] = "there is no time zone",
      ["../zoneinfo/UTC"] = "not the IANA name",
      ["+02:00"] = "not the IANA name",
      [""] = "not the IANA name",
      ["localtime"] = "not the IANA name",
    }
    for name, expected in pairs(refusals) do
      local code, message = Lab.code(lab.q:schedule("a", { cron = "@daily", tz = name, name = "job" }))
      assert.equal("invalid", code)
      assert.matches("^option 'tz': .*" .. expected, message)
    end
    assert.error_matches(function()
      lab.q:schedule("a", { every = 60, tz = "UTC", name = "job" })
    end, "'tz' needs option 'cron'")
    assert.same({}, lab:keys("*"))
  end)
end)
