-- Prints lua/jobq/protocol/options.lua as C: a constant for each option's letter, and one for each default.
-- Usage: lua tools/embed_options.lua
local options = dofile("lua/jobq/protocol/options.lua")

local lines = { ("FOREVER = %d,"):format(options.FOREVER) }
for _, letters in ipairs({ options.GIVEN, options.NOTED }) do
  for letter, name in pairs(letters) do
    lines[#lines + 1] = ("LETTER_%s = '%s',"):format(name:upper(), letter)
  end
end
for name, value in pairs(options.DEFAULTS) do
  lines[#lines + 1] = ("DEFAULT_%s = %d,"):format(name:upper(), value)
end
table.sort(lines)
print("enum {\n" .. table.concat(lines, "\n") .. "\n};")
