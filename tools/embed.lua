-- Makes one program of the modules in src/scripts, and prints it as C source.
-- Usage: lua tools/embed.lua ENTRY...
--
-- The program is the same for both loaders, and defines `load_module`. Each loader adds a `require`, and calls the
-- dispatcher. Modules get numbers in place of their names, so that finding one takes a few comparisons.

-- Redis runs a script's whole text at every call. So here `require` returns a stand-in, and a module's body runs only
-- when something of it is used. The first line is a comment to Redis. Dragonfly needs it, because a script finds a
-- partition's keys by itself.
local SCRIPT_START = "--!df flags=allow-undeclared-keys\n"
local SCRIPT_END = [[
local modules, STAND_IN = {}, {}
local function resolve(stand_in)
  local module = load_module(stand_in[1])
  setmetatable(stand_in, type(module) == "table" and { __index = module } or { __call = function(_, ...)
    return module(...)
  end })
  return module
end
function STAND_IN.__index(stand_in, name) return resolve(stand_in)[name] end
function STAND_IN.__call(stand_in, ...) return resolve(stand_in)(...) end
function require(number)
  local module = modules[number] or setmetatable({ number }, STAND_IN)
  modules[number] = module
  return module
end
local name, entry = table.remove(ARGV), nil
bind_globals()
ENTRIES
return load_module(DISPATCHER).run(load_module(entry), KEYS, ARGV, false)
]]

-- A library's modules last from call to call. They load at the first call, because Redis offers almost nothing while a
-- library loads. src/core.c puts the name LIBRARY in front.
local LIBRARY_END = [[
local modules = {}
function require(number)
  local module = modules[number] or load_module(number)
  modules[number] = module
  return module
end
local function register(name, number, flag)
  local run, entry
  local function callback(keys, arguments)
    if not entry then
      bind_globals()
      run, entry = require(DISPATCHER).run, require(number)
    end
    return run(entry, keys, arguments, flag == "allow-oom")
  end
  redis.register_function({ function_name = LIBRARY .. "_" .. name, callback = callback, flags = { flag } })
end
ENTRIES
]]

-- A global, or a field of one, takes several times as long to reach as a local. So the modules get the busiest ones as
-- locals. A library can read them only once it is called.
local PROGRAM = [[
local require, redis_call, redis_pcall, l_cmsgpack, l_unpack, l_type, l_next, l_tonumber, l_pcall, l_math, l_ipairs
local function bind_globals()
redis_call, redis_pcall, l_cmsgpack, l_unpack, l_type = redis.call, redis.pcall, cmsgpack, unpack, type
l_next, l_tonumber, l_pcall, l_math, l_ipairs = next, tonumber, pcall, math, ipairs
end
local function load_module(number)
local cmsgpack, unpack, type, next, tonumber = l_cmsgpack, l_unpack, l_type, l_next, l_tonumber
local pcall, math, ipairs = l_pcall, l_math, l_ipairs
%send
]]
local FLAGS = { read = '"no-writes"', change = '"allow-oom"', add = "nil" }

---@param path string
---@return string
local function read(path)
  local file = assert(io.open(path, "rb"))
  local source = file:read("*a")
  file:close()
  return source
end

local bodies, number_of = {}, {}

--- Marks the calls of modules' functions in a body, so that the library can make them through locals. That spares each
--- call a lookup, and a script cannot afford it, since it would have to load every module. src/core.c turns the first
--- mark into "__" or ".", and makes the lines with the second code or comments.
---@param source string
---@return string
local function mark_calls(source)
  local is_module, names, values = {}, {}, {}
  for _, pattern in ipairs({ "\nlocal ([%w_]+) = require%b()%f[\n]", "\nfunction ([%w_]+)%." }) do
    for name in source:gmatch(pattern) do
      is_module[name] = true
    end
  end
  source = source:gsub("\n  [^\n]*", function(line)
    return line:gsub("%f[%w_.]([%w_]+)%.([%w_]+)%(", function(module, name)
      local alias = module .. "__" .. name
      if is_module[module] and not values[alias] then
        values[alias] = true
        names[#names + 1], values[#values + 1] = alias, module .. "." .. name
      end
      return is_module[module] and module .. "\1" .. name .. "("
    end)
  end)
  if not names[1] then
    return source
  end
  local list = table.concat(names, ", ")
  local body, last = source:match("^(.*)(\nreturn .*)$")
  return ("\2local %s\n%s\n\2%s = %s%s"):format(list, body, list, table.concat(values, ", "), last)
end

--- Adds a module and those that it requires, without their comment lines and indentation.
---@param path string
---@return integer number
local function add(path)
  if not number_of[path] then
    local number, lines = #bodies + 1, {}
    number_of[path], bodies[number] = number, ""
    for line in mark_calls(read(path)):gmatch("[^ \n][^\n]*") do
      if not line:find("^%-%-") then
        lines[#lines + 1] = line
      end
    end
    bodies[number] = table.concat(lines, "\n"):gsub('require%("([%w_.]+)"%)', function(name)
      local folder = name:find("^jobq%.") and "lua/" or "src/scripts/"
      return ("require(%d)"):format(add(folder .. name:gsub("%.", "/") .. ".lua"))
    end)
  end
  return number_of[path]
end

--- Returns code that runs the body of the module `number`, by a binary search.
---@param first integer
---@param last integer
---@return string
local function choose(first, last)
  if first == last then
    return bodies[first] .. "\n"
  end
  local middle = math.floor((first + last) / 2)
  return ("if number <= %d then\n%selse\n%send\n"):format(middle, choose(first, middle), choose(middle + 1, last))
end

---@param name string
---@param text string
local function print_constant(name, text)
  local literal =
    text:gsub('[\\"?]', "\\%0"):gsub("\n", '\\n"\n"'):gsub("[\1\2]", { ["\1"] = "\\001", ["\2"] = "\\002" })
  print(('static const char %s[] =\n"%s";'):format(name, literal))
end

local dispatcher = add("src/scripts/dispatcher.lua")
local lookups, registrations = {}, {}
for i, path in ipairs(arg) do
  local name, number = path:match("([%w_]+)%.lua$"), add(path)
  local mode = assert(bodies[number]:match('return { mode = "(%l+)"'), path .. " returns no entry")
  lookups[i] = ("if name == %q then entry = %d else"):format(name, number)
  registrations[i] = ("register(%q, %d, %s)"):format(name, number, FLAGS[mode])
end

---@param template string
---@param entries string
---@return string
local function fill(template, entries)
  return (template:gsub("%u+", { DISPATCHER = dispatcher, ENTRIES = entries }))
end

print_constant("PROGRAM", PROGRAM:format((choose(1, #bodies):gsub("redis%.(p?call)%(", "redis_%1("))))
print_constant("SCRIPT_START", SCRIPT_START)
print_constant("SCRIPT_END", fill(SCRIPT_END, table.concat(lookups) .. ' error("no such entry") end'))
print_constant("LIBRARY_END", fill(LIBRARY_END, table.concat(registrations, "\n")))
