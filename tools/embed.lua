-- Bundles each Redis script with the modules that it requires, and prints them all as C source.
-- Usage: lua tools/embed.lua src/scripts/*.lua

-- Redis runs a script's whole text at every call, so a module's body runs only when it is first required.
local PRELUDE = [[
local loaders, loaded = {}, {}
local function require(name)
  local module = loaded[name]
  if not module then
    module = loaders[name]()
    loaded[name] = module
  end
  return module
end
]]

---@param path string
---@return string source without its lines of comment
local function read(path)
  local file = assert(io.open(path, "rb"))
  local source = "\n" .. file:read("*a")
  file:close()
  return (source:gsub("\n%s*%-%-[^\n]*", ""))
end

---@param source string
---@param parts string[]
---@param seen table<string, boolean>
local function add_modules(source, parts, seen)
  for name in source:gmatch('require%("([%w_.]+)"%)') do
    if not seen[name] then
      seen[name] = true
      local module = read((name:find("^jobq%.") and "lua/" or "src/scripts/") .. name:gsub("%.", "/") .. ".lua")
      parts[#parts + 1] = ("loaders[%q] = function()%send\n"):format(name, module)
      add_modules(module, parts, seen)
    end
  end
end

print("static const struct { const char *name, *source; } SCRIPTS[] = {")
for _, path in ipairs(arg) do
  local source, parts = read(path), { PRELUDE }
  add_modules(source, parts, {})
  local literal = (table.concat(parts) .. source):gsub('[\\"?]', "\\%0"):gsub("\n", '\\n"\n"')
  print(('{"%s",\n"%s"},'):format(path:match("([%w_]+)%.lua$"), literal))
end
print("};")
