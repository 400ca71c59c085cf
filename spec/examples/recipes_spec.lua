local Lab = require("spec.support.lab")

local PAGE = Lab.read("docs/recipes.md")
local START = PAGE:match("```lua\n(.-)```")

describe("the recipe", function()
  local lab = Lab.each(before_each, after_each)

  for title, source in PAGE:gmatch("\n## ([^\n]*).-```lua\n(.-)```") do
    it(title .. " prints what it says" .. (source:find("luasql") and " #not_5_5" or ""), function()
      local expected = {}
      for line in source:gmatch("%-%-> ([^\n]*\n)") do
        table.insert(expected, line)
      end
      local path = Lab.write(lab:path(".lua"), START .. source)
      local output, status = lab:shell(("JOBQ_URL=%s %s %s 2>/dev/null"):format(lab.server.url, Lab.LUA, path))
      assert.same({ table.concat(expected), 0, true }, { output, status, expected[1] ~= nil })
    end)
  end
end)
