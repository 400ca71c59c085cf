-- Bundles each Redis script with the modules that it requires, and prints them all as C source.
-- Usage: lua tools/embed.lua src/scripts/*.lua

-- Redis runs a script's whole text at every call, so a module's body runs only when it is first required.
local BUNDLE = [[
local loaded, run = { _ = nil, _ = nil, _ = nil, _ = nil }, nil
local function require(name)
  local module = loaded[name]
  if not module then
    module = run(name)
    loaded[name] = module
  end
  return module
end
function run(module_name)
%send
%s]]

--- Gives a module's table room for its fields at once, since growing it is a good part of a small call's cost.
---@param source string
---@return string
local function presize(source)
  local name = source:match("\nreturn ([%w_]+)\n$") or " "
  local _, functions = source:gsub("\nfunction " .. name .. "%.", "")
  local _, values = source:gsub("\n" .. name .. "%.[%w_]+ =", "")
  return (source:gsub("\nlocal " .. name .. " = {", "%0" .. ("_ = nil, "):rep(functions + values + 2), 1))
end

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
      parts[#parts + 1] = ("if module_name == %q then%send\n"):format(name, presize(module))
      add_modules(module, parts, seen)
    end
  end
end

print("static const struct { const char *name, *source; } SCRIPTS[] = {")
for _, path in ipairs(arg) do
  local source, parts = read(path), {}
  add_modules(source, parts, {})
  local literal = BUNDLE:format(table.concat(parts), source):gsub('[\\"?]', "\\%0"):gsub("\n", '\\n"\n"')
  print(('{"%s",\n"%s"},'):format(path:match("([%w_]+)%.lua$"), literal))
end
print("};")
