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

--- Returns a test and a body for each module that a script can load. Those that it requires most directly come first.
---@param source string
---@return string[]
local function modules_of(source)
  local sources, parts, seen = { source }, {}, {}
  for _, each in ipairs(sources) do
    for name in each:gmatch('require%("([%w_.]+)"%)') do
      if not seen[name] then
        seen[name] = true
        sources[#sources + 1] =
          read((name:find("^jobq%.") and "lua/" or "src/scripts/") .. name:gsub("%.", "/") .. ".lua")
        parts[#parts + 1] = ("if name == %q then\n%send\n"):format(name, sources[#sources])
      end
    end
  end
  return parts
end

print("static const struct { const char *name, *source; } SCRIPTS[] = {")
for _, path in ipairs(arg) do
  local source = read(path)
  local literal = BUNDLE:format(table.concat(modules_of(source)), source):gsub('[\\"?]', "\\%0"):gsub("\n", '\\n"\n"')
  print(('{"%s",\n"%s"},'):format(path:match("([%w_]+)%.lua$"), literal))
end
print("};")
