local Lab = require("spec.support.lab")

local JOB = [[
  local jobq, server = require("jobq"), require("jobq.testing").server()
  local client = jobq.new({ url = server.url })
  client:queue("q"):enqueue("double", { n = 21 })
  client:worker({ queues = { "q" } }):handle("double", function(args) print(args.n * 2) end):run({ burst = true })
]]

describe("a clean clone", function()
  local lab = Lab.each(before_each, after_each, true)
  local clone

  local function succeed(command)
    local clean = "unset LUA_PATH LUA_CPATH LUA_CPATH_5_4 JOBQ_BUILD MAKEFLAGS MAKELEVEL; "
    local output, status = lab:shell(clean .. command, 180)
    assert.equal(0, status, output)
    return output
  end

  local function run_job(tree, version, runtime)
    local paths = ("LUA_PATH='%s/share/lua/%s/?.lua' LUA_CPATH='%s/lib/lua/%s/?.so'"):format(
      tree,
      version,
      tree,
      version
    )
    assert.equal("42\n", succeed(("cd / && %s %s %s"):format(paths, runtime, Lab.write(lab:path(".lua"), JOB))))
  end

  -- The files that git would commit, so that this tests the working tree.
  before_each(function()
    clone = lab.dir .. "/jobq"
    succeed(([[
      mkdir %s && git ls-files -co --exclude-standard | tar --ignore-failed-read -cT - | tar -xC %s && cd %s &&
      git init -q && git add . && git -c user.name=spec -c user.email=spec@example.com commit -qm spec
    ]]):format(clone, clone, clone))
  end)

  it("installs with luarocks make, for both runtimes in turn, and leaves the clone clean", function()
    local tree = lab:path()
    for _, target in ipairs({ { "5.4", "lua5.4" }, { "5.1", "luajit" } }) do
      succeed(("cd %s && luarocks --lua-version=%s make --tree %s --deps-mode=none"):format(clone, target[1], tree))
      run_job(tree, target[1], target[2])
    end
    assert.equal("", succeed("git -C " .. clone .. " status --porcelain"))
  end)

  it("runs the demo", function()
    local output = succeed("make -C " .. clone .. " demo")
    assert.matches("78498 primes below 1000000", output)
    assert.matches("6 queued, 4 refused as duplicates, 6 done", output)
  end)
end)
