-- The methods of a Lab that run Lua programs and workers in processes of their own, and that talk to them.
local eventually = require("spec.support.eventually")
local files = require("spec.support.files")
local merged = require("spec.support.merged")
local to_source = require("spec.support.to_source")

local Lab = { LUA = jit and "luajit" or "lua" .. _VERSION:match("%d.%d") }

local PRELUDE = [[
local jobq, core, URL, DIR = require("jobq"), require("jobq.core"), %q, %q
local ledger = assert(io.open(DIR .. "/ledger", "a"))
local function note(...) ledger:write(table.concat({ ... }, " ") .. "\n") ledger:flush() end
local function await(gate) while not os.rename(DIR .. "/" .. gate, DIR .. "/" .. gate) do core.sleep(0.005) end end
]]

local WORKER = [[
local client = jobq.new(%s)
local worker = client:worker(%s)
worker:handle("*", function(args, job) %s end)
%s
note("ran", assert(worker:run(%s)))
]]

--- Runs Lua source in a process of its own. The source sees `jobq`, `core`, `URL`, `note(...)`, which adds a line to
--- `lab:notes()`, and `await(gate)`, which blocks until `lab:release(gate)`. `interpreter` is the start of the command
--- line; the default is this runtime.
function Lab:lua(source, interpreter)
  local prelude = PRELUDE:format(self.server and self.server.url or "", self.dir):gsub("\n", " ")
  local argv = merged(interpreter or { Lab.LUA })
  argv[#argv + 1] = files.write(self:path(".lua"), prelude .. source)
  return self:spawn(argv)
end

--- A worker process. `body` is its handler's, which sees `args`, `job`, `worker` and `client`. Its log is
--- `process:output()`. The options are those of `client:worker`, where `queues` defaults to "q", and these:
---   client       options of `jobq.new`; `url` defaults to the lab's server
---   setup        Lua source to run before `worker:run`
---   run          the options of `worker:run`, as Lua source
---   interpreter  as for `lab:lua`
function Lab:worker(body, options)
  options = options or {}
  local client = merged({ url = self.server and self.server.url }, options.client)
  local worker = merged({ queues = { "q" } }, options)
  worker.client, worker.setup, worker.run, worker.interpreter = nil, nil, nil, nil
  local source = WORKER:format(to_source(client), to_source(worker), body, options.setup or "", options.run or "")
  return self:lua(source, options.interpreter)
end

function Lab:release(gate)
  files.write(self.dir .. "/" .. gate, "")
end

--- The lines noted so far; with `word`, the rest of those that start with it.
function Lab:notes(word)
  local notes = {}
  for line in files.read(self.dir .. "/ledger"):gmatch("([^\n]*)\n") do
    notes[#notes + 1] = not word and line or line:sub(1, #word + 1) == word .. " " and line:sub(#word + 2) or nil
  end
  return notes
end

--- Waits until `count` lines start with `word`, and returns the rest of each.
function Lab:await_notes(word, count, seconds)
  return eventually(function()
    local notes = self:notes(word)
    return #notes >= (count or 1) and notes, ("%d notes of '%s'"):format(#notes, word)
  end, seconds)
end

return Lab
