-- Durations, rates, switches and times, as people type them.
local values = require("jobq.cli.values")

describe("a flag's value", function()
  local function check(convert, cases)
    for text, expected in pairs(cases) do
      local value, problem = convert(text)
      if expected == "refused" then
        assert.matches("'" .. text .. "' is ", problem, 1, true)
      else
        assert.same(expected, value, text)
      end
    end
  end

  it("is a duration", function()
    -- stylua: ignore
    check(values.seconds, {
      ["30"] = 30, ["30sec"] = 30, ["5 minutes"] = 300, ["1h30m"] = 5400, ["1 Hour 30 min"] = 5400, ["1.5h"] = 5400,
      ["250ms"] = 0.25, ["2 weeks"] = 1209600, [" 7d "] = 604800, Forever = math.huge,
      ["1h30"] = "refused", ["30m1h"] = "refused", ["1 month"] = "refused", ["1,5h"] = "refused", [""] = "refused",
    })
  end)

  it("is a rate", function()
    check(values.rate, {
      ["10/sec"] = { n = 10, per = 1 },
      ["100/minute"] = { n = 100, per = 60 },
      ["5000/day"] = { n = 5000, per = 86400 },
      ["100 / 5 min"] = { n = 100, per = 300 },
      ["3 per Hour"] = { n = 3, per = 3600 },
      ["10"] = "refused",
      ["0/s"] = "refused",
    })
  end)

  it("is a switch", function()
    local convert = values.or_off(values.switch, "default")
    check(convert, { ON = true, Yes = true, ["1"] = true, no = false, OFF = false, ["0"] = false, maybe = "refused" })
    check(values.or_off(values.seconds), { No = false, ["0"] = 0 })
  end)

  it("is a time", function()
    local nine = 1896080400
    check(values.moment, {
      ["2030-01-31 09:00:00+00"] = nine,
      ["2030-01-31 09:00 GMT"] = nine,
      ["2030-01-31t09:00z"] = nine,
      ["2030-01-31 11:00 UTC+02:00"] = nine,
      ["2030-01-31T03:30-0530"] = nine,
      ["2030-01-31 09:00"] = "refused",
      ["2030-01-31 09:00 EST"] = "refused",
    })
  end)
end)
