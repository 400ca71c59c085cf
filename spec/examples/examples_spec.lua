local Lab = require("spec.support.lab")

describe("the example", function()
  local lab = Lab.each(before_each, after_each, true)

  for name in assert(io.popen("grep -l -e '-->' examples/*.lua")):read("*a"):gmatch("examples/([%w_]+)") do
    it(name .. " prints what its --> comments say", function()
      local path = "examples/" .. name .. ".lua"
      local output, status = lab:shell(Lab.LUA .. " " .. path)
      assert.equal(0, status, output)
      local claims = 0
      for line in Lab.read(path):gmatch("%-%-> ([^\n]*)") do
        claims = claims + 1
        assert.matches("\n" .. line .. "\n", "\n" .. output, 1, true)
      end
      assert.is_true(claims > 0)
    end)
  end

  for app, count in pairs({ signup = 4, order = 6 }) do
    it(app .. " passes its own spec" .. (app == "order" and " #not_5_5" or ""), function()
      local output, status =
        lab:shell(("%s /usr/bin/busted --output=TAP examples/%s/app_spec.lua"):format(Lab.LUA, app))
      assert.same({ 0, count }, { status, (select(2, output:gsub("%f[^%z\n]ok ", ""))) }, output)
    end)
  end
end)
