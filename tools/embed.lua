-- Bundles each Redis script with the modules that it requires, and prints them all as C source.
-- Usage: lua tools/embed.lua src/scripts/*.lua

local REQUIRE = 'require%("([%w_.]+)"%)'

-- Redis runs a script's whole text at every call, so a module's body runs only when it is first required.
local BUNDLE = [[
local loaded
local function require(name, module_name)
  if name then
    loaded = loaded or { _ = nil, _ = nil, _ = nil, _ = nil }
    local module = loaded[name] or require(nil, name)
    loaded[name] = module
    return module
  end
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

---@param name string
---@return string
local function read_module(name)
  return read((name:find("^jobq%.") and "lua/" or "src/scripts/") .. name:gsub("%.", "/") .. ".lua")
end

--- A module that is nothing but a function is put in place of its `require`.
---@param source string
---@return string
local function inline(source)
  return (
    source:gsub(REQUIRE, function(name)
      local body = read_module(name):match("^%s*return (function.*end)%s*$")
      return body and "(" .. body .. ")"
    end)
  )
end

---@param source string
---@param parts string[]
---@param seen table<string, boolean>
local function add_modules(source, parts, seen)
  for name in source:gmatch(REQUIRE) do
    if not seen[name] then
      seen[name] = true
      local module = inline(read_module(name))
      parts[#parts + 1] = ("if module_name == %q then%send\n"):format(name, presize(module))
      add_modules(module, parts, seen)
    end
  end
end

print("static const struct { const char *name, *source; } SCRIPTS[] = {")
for _, path in ipairs(arg) do
  local source, parts = inline(read(path)), {}
  add_modules(source, parts, {})
  local literal = BUNDLE:format(table.concat(parts), source):gsub('[\\"?]', "\\%0"):gsub("\n", '\\n"\n"')
  print(('{"%s",\n"%s"},'):format(path:match("([%w_]+)%.lua$"), literal))
end
print("};")
