-- The jobq command as LuaRocks installs it, run from outside the checkout with an empty environment.
local Lab = require("spec.support.lab")
local json = require("jobq.util.json")

local Cli = {}
Cli.__index = Cli

local VERSIONS = { ["lua5.4"] = "5.4", luajit = "5.1" }
local RUN = 'cd "$1" && in=$2 out=$3 && shift 3 && exec env -i PATH="$PATH" "$@" <"$in" >"$out"'
-- tools/sanitize puts interpreters of its own first, beside which LuaRocks would look for Lua's headers.
local PLAIN_LUA = 'unset LUA_PATH LUA_CPATH; PATH=${PATH#"$JOBQ_BUILD/bin:"}; '
-- Spec files run side by side, and share the compiled objects.
local INSTALL = "mkdir -p build && BUILD=build/spec-rock-VERSION flock build/spec-rock-VERSION.lock "
  .. "luarocks --lua-version=VERSION make --deps-mode=none --tree "

--- Pass busted's teardown. Returns a function that gives the command for a lab and a runtime.
function Cli.installer(teardown)
  local shelf, paths = Lab.new(), {}
  teardown(function()
    shelf:close()
  end)
  return function(lab, runtime)
    local version = VERSIONS[runtime or "lua5.4"]
    if not paths[version] then
      local tree = shelf:path()
      local said, status = shelf:shell(PLAIN_LUA .. INSTALL:gsub("VERSION", version) .. tree, 300)
      assert(status == 0, said)
      paths[version] = tree .. "/bin/jobq"
    end
    return setmetatable({ lab = lab, path = paths[version] }, Cli)
  end
end

--- Starts the command, with $JOBQ_URL set to the lab's server. `words.input` is its standard input, and
--- `words.under` the words of a program that is to run it.
--- `process:output()` is its standard error, and `process.out` the path of its standard output.
function Cli:start(words)
  local lab = self.lab
  local input, out = words.input and Lab.write(lab:path(), words.input) or "/dev/null", lab:path()
  local argv = { "/bin/sh", "-c", RUN, "sh", lab.dir, input, out, "JOBQ_URL=" .. lab.server.url }
  for _, word in ipairs(words.under or {}) do
    argv[#argv + 1] = word
  end
  argv[#argv + 1] = self.path
  local process = lab:spawn(table.move(words, 1, #words, #argv + 1, argv))
  process.out = out
  return process
end

--- Returns the exit status, the standard output and the standard error.
function Cli:run(words)
  local process = self:start(words)
  local how, status = process:wait()
  assert(how == "exit", "ended by signal " .. status)
  return status, Lab.read(process.out), process:output()
end

--- The standard output of a run that has to succeed.
function Cli:ok(words)
  local status, out, err = self:run(words)
  assert(status == 0, ("exit status %d: %s%s"):format(status, out, err))
  return out
end

function Cli:json(words)
  words[#words + 1] = "--json"
  return assert(json.decode(self:ok(words)))
end

--- The standard error of a run that has to end with `expected`.
function Cli:refused(expected, words)
  local status, out, err = self:run(words)
  assert(status == expected, ("%s: exit status %d: %s%s"):format(table.concat(words, " "), status, out, err))
  assert(not err:find("stack traceback"), err)
  return err, out
end

return Cli
