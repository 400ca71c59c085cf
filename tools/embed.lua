-- Bundles each Redis script with the modules that it requires, and prints them all as C source.
-- Usage: lua tools/embed.lua SCRIPT...

-- Redis runs a script's whole text at every call, so a module's body runs only when it is first required.
-- The first line is a comment to Redis. Dragonfly needs it, because a script finds a partition's keys by itself.
local BUNDLE = [[
--!df flags=allow-undeclared-keys
local loaded, require = {}, nil
local function load_module(name)
%send
function require(name)
  local module = loaded[name] or load_module(name)
  loaded[name] = module
  return module
end
%s]]

---@param path string
---@return string
local function read(path)
  local file = assert(io.open(path, "rb"))
  local source = file:read("*a")
  file:close()
  return source
end

---@param source string
---@param parts string[]
---@param seen table<string, boolean>
local function add_modules(source, parts, seen)
  for name in source:gmatch('require%("([%w_.]+)"%)') do
    if not seen[name] then
      seen[name] = true
      local module = read((name:find("^jobq%.") and "lua/" or "src/scripts/") .. name:gsub("%.", "/") .. ".lua")
      parts[#parts + 1] = ("if name == %q then\n%send\n"):format(name, module)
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
