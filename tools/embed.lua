-- Makes one program of the modules in src/scripts, and prints it as C source.
-- Usage: lua tools/embed.lua ENTRY...
--
-- The program is the same for both loaders. It defines `build`, which tools/linker.lua describes. Each loader adds the
-- table of definitions, and calls the dispatcher.
local Linker = dofile("tools/linker.lua")

-- A global, or a field of one, takes several times as long to reach as a local. So the busiest ones become locals.
-- A library can read them only once it is called.
local PROGRAM = [[
local function read_globals()
return redis.call, redis.pcall, cmsgpack, unpack, type, next, tonumber, pcall, math, ipairs, setmetatable
end
local redis_call, redis_pcall, cmsgpack, unpack, type, next, tonumber, pcall, math, ipairs, setmetatable
local D = { %s }
local function build(_, number)
%send
local function start()
redis_call, redis_pcall, cmsgpack, unpack, type, next, tonumber, pcall, math, ipairs, setmetatable = read_globals()
setmetatable(D, { __index = build })
end
]]

-- The first line is a comment to Redis. Dragonfly needs it, because a script finds a partition's keys by itself.
local SCRIPT_START = "--!df flags=allow-undeclared-keys\n"
local SCRIPT_END = [[
local name, entry = table.remove(ARGV), nil
ENTRIES
start()
return D[DISPATCHER](D[entry], KEYS, ARGV, false)
]]

-- A library starts at its first call, because Redis offers almost nothing while it loads. src/core.c puts the name
-- LIBRARY in front.
local LIBRARY_END = [[
local function register(name, number, flag)
  local run, entry
  local is_unlimited = flag == "allow-oom"
  local function callback(keys, arguments)
    if not entry then
      start()
      run, entry = D[DISPATCHER], D[number]
    end
    return run(entry, keys, arguments, is_unlimited)
  end
  redis.register_function({ function_name = LIBRARY .. "_" .. name, callback = callback, flags = { flag } })
end
ENTRIES
]]

-- A table gets room for as many fields as its constructor has, even if they are all the same. Growing it costs more.
local ROOM = ("room = 0,"):rep(129)

local FLAGS = { read = '"no-writes"', change = '"allow-oom"', add = "nil" }

---@param name string
---@param text string
local function print_constant(name, text)
  local literal = text:gsub('[\\"?]', "\\%0"):gsub("\n", '\\n"\n"'):gsub("[\1-\3]", function(mark)
    return "\\00" .. mark:byte()
  end)
  print(('static const char %s[] =\n"%s";'):format(name, literal))
end

local linker = Linker.new()
local dispatcher = linker:add("src/scripts/dispatcher.lua").fields.run.number
local numbers = {}
for i, path in ipairs(arg) do
  numbers[i] = linker:number_of(linker:add(path))
end
local definitions = linker:finish():gsub("redis%.(p?call)%(", "redis_%1(")

local lookups, registrations = {}, {}
for i, path in ipairs(arg) do
  local name = path:match("([%w_]+)%.lua$")
  local mode = assert(linker.definitions[numbers[i]]:match('{%smode = "(%l+)"'), path .. " returns no entry")
  lookups[i] = ("if name == %q then entry = %d else"):format(name, numbers[i])
  registrations[i] = ("register(%q, %d, %s)"):format(name, numbers[i], FLAGS[mode])
end

---@param template string
---@param entries string
---@return string
local function fill(template, entries)
  return (template:gsub("%u+", { DISPATCHER = dispatcher, ENTRIES = entries }))
end

print_constant("PROGRAM", PROGRAM:format(ROOM, definitions))
print_constant("SCRIPT_START", SCRIPT_START)
print_constant("SCRIPT_END", fill(SCRIPT_END, table.concat(lookups) .. ' error("no such entry") end'))
print_constant("LIBRARY_END", fill(LIBRARY_END, table.concat(registrations, "\n")))
