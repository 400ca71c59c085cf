-- What lua-language-server says of users' programs, with the installed rock as its library. Run it with `make types`.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local json = require("dkjson")

describe("an editor", function()
  local install = Cli.installer(teardown)
  local lab = Lab.each(before_each, after_each, true)
  local project

  before_each(function()
    project = lab:path()
    local settings = assert(json.decode(Lab.read("docs/install.md"):match("```json\n(.-)```")))
    settings["workspace.library"] = { (install(lab).path:gsub("bin/jobq$", "share/lua/5.4")) }
    settings["diagnostics.globals"] = { "ngx", "jit", "unpack", "describe", "it", "before_each", "setup", "teardown" }
    lab:shell("mkdir " .. project)
    Lab.write(project .. "/.luarc.json", json.encode(settings))
  end)

  --- Returns "FILE:LINE" for each warning, and all that the checker has said.
  local function warnings()
    local command = "lua-language-server --check %s --checklevel Warning --check_format pretty --logpath %s"
    local output, found = lab:shell(command:format(project, lab:path()), 300):gsub("\27%[%d+m", ""), {}
    assert.matches("Diagnosis complete", output)
    local is_seen = {} -- It may print a warning twice.
    for place, line in output:gmatch("(([%w_.]+:%d+):%d+) %[") do
      found[#found + 1] = not is_seen[place] and line or nil
      is_seen[place] = true
    end
    table.sort(found)
    return found, output
  end

  it("finds nothing wrong with the examples", function()
    lab:shell(("cp -R examples %s && find %s -name '*_spec.lua' -delete"):format(project, project))
    Lab.write(project .. "/readme.lua", Lab.read("README.md"):match("```lua\n(.-)```"))
    local found, output = warnings()
    assert.same({}, found, output)
  end)

  it("finds each slip once", function()
    local source, expected, number = Lab.read("spec/types/slips.lua.txt"), {}, 0
    for line in source:gmatch("([^\n]*)\n") do
      number = number + 1
      expected[#expected + 1] = line:find("%-%- slip$") and "slips.lua:" .. number or nil
    end
    table.sort(expected)
    Lab.write(project .. "/slips.lua", source)
    local found, output = warnings()
    assert.same(expected, found, output)
  end)

  it("knows every public method, and no other", function()
    local client = require("jobq").new({ url = "unix:///unused" })
    local queue, declared, real = client:queue("q"), {}, {}
    for class, name in lab:shell("cat lua/jobq/types/*.lua"):gmatch("function (%a+):([%w_]+)") do
      declared[class .. ":" .. name] = true
    end
    for class, methods in pairs({
      Client = getmetatable(client),
      Queue = getmetatable(queue),
      Group = getmetatable(queue:group("g")),
      Tagged = getmetatable(client:tagged("t")),
      Limiter = getmetatable(client:limiter("l", { concurrency = 1 })),
      Worker = getmetatable(client:worker({ queues = { "q" } })),
      Job = require("jobq.worker.job")({}),
    }) do
      for name in pairs(methods) do
        real[class .. ":" .. name] = not name:find("^_") or nil
      end
    end
    assert.same(real, declared)
  end)
end)
