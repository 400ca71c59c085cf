-- What LuaRocks installs, and how it stops when the libraries are not right.
local Lab = require("spec.support.lab")

local CLEAN = "unset LUA_PATH LUA_CPATH LUA_CPATH_5_4 LUA_PATH_5_5 LUA_CPATH_5_5 JOBQ_BUILD MAKEFLAGS MAKELEVEL; "
local VERSION = require("jobq").version
local LUA_5_5 = os.getenv("JOBQ_LUA_5_5") -- `make compat` names its folder.
local RUNTIMES = LUA_5_5 and { ["5.5"] = "lua5.5" } or { ["5.4"] = "lua5.4", ["5.1"] = "luajit" }

describe("the rock", function()
  local lab = Lab.each(before_each, after_each)
  local clone

  local function succeed(command)
    local output, status = lab:shell(CLEAN .. command, 300)
    assert.equal(0, status, output)
    return output
  end

  local function fail(command)
    local output, status = lab:shell(CLEAN .. command, 300)
    assert.not_equal(0, status, output)
    return output
  end

  local function make(version, tree, variables)
    return ("cd %s && luarocks --lua-version=%s make --tree %s %s"):format(clone, version, tree, variables or "")
  end

  --- Runs the first example of the README from /, until its job is done.
  local function run_readme(tree, version, root)
    local example = lab:path(".lua")
    Lab.write((root or "") .. example, Lab.read("README.md"):match("```lua\n(.-)```"))
    local paths = ("LUA_PATH='T/share/lua/V/?.lua' LUA_CPATH='T/lib/lua/V/?.so'"):gsub("%f[%w][TV]/", {
      ["T/"] = tree .. "/",
      ["V/"] = version .. "/",
    })
    lab:redis("FLUSHALL")
    local command = ("%s cd / && JOBQ_URL=%s %s exec %s %s"):format(
      CLEAN,
      lab.server.url,
      paths,
      root and ("unshare -r --root %s /lua"):format(root) or RUNTIMES[version] or "lua5.4",
      example
    )
    local program = lab:spawn({ "/bin/sh", "-c", command })
    Lab.eventually(function()
      return lab.client:queue("reports"):stats().totals.done == 1 or program:ended(), program:output()
    end)
    assert(not program:ended(), program:output())
    program:signal("TERM")
    program:wait()
    assert.matches("rendering for user 42", program:output())
  end

  -- The files that git would commit, so that this tests the working tree.
  before_each(function()
    clone = lab.dir .. "/jobq"
    succeed(([[
      mkdir %s && git ls-files -co --exclude-standard | tar --ignore-failed-read -cT - | tar -xC %s && cd %s &&
      git init -q && git add . && git -c user.name=spec -c user.email=spec@example.com commit -qm spec
    ]]):format(clone, clone, clone))
  end)

  --- Makes a root that has an interpreter, the C library and OpenSSL, and nothing else.
  local function make_bare_root(version)
    local root = lab:path()
    succeed((([[
      mkdir -p ROOT/DIR && lua=$(readlink -f "$(command -v LUA)") && cp "$lua" ROOT/lua &&
      for file in $(ldd "$lua" "$(command -v openssl)" | grep -o '/[^ ]* (' | tr -d '('); do
        case $file in *ld-linux*) cp -L --parents "$file" ROOT ;; *) mkdir -p ROOT/lib && cp -L "$file" ROOT/lib ;; esac
      done
    ]]):gsub("%f[%w]%u%u+", { ROOT = root, DIR = lab.dir, LUA = RUNTIMES[version] })))
    return root
  end

  it("runs the README's first example on each runtime, from a source rock, a git URL and a binary rock", function()
    succeed(("make -C %s rock ARGS='%s'"):format(clone, LUA_5_5 and "5.5" or ""))
    for version in pairs(RUNTIMES) do
      local function install(tree, file, variables)
        local command = "cd %s && %s luarocks --lua-version=%s install --tree %s %s/build/%s"
        assert.not_matches("Missing dep", succeed(command:format(lab.dir, variables, version, tree, clone, file)))
      end
      for _, file in ipairs({ "jobq-" .. VERSION .. "-1.src.rock", "jobq-scm-1.rockspec" }) do
        local tree = lab:path()
        install(tree, file, "MAKEFLAGS=-j2")
        run_readme(tree, version)
      end
      local root = make_bare_root(version)
      install(root .. "/tree", "lua-" .. version .. "/*.rock", "CC=false")
      assert.not_matches("HIREDIS =", succeed(("cat %s/tree/lib/luarocks/*/jobq/*/*.rockspec"):format(root)))
      run_readme("/tree", version, root)
      local name = RUNTIMES[version]:gsub("^lua(%d)", "%1")
      assert.matches(
        VERSION,
        succeed(("LUA_PATH='/usr/share/lua/5.4/?.lua;;' %s/tree/bin/jobq-%s --version"):format(root, name)),
        1,
        true
      )
    end
  end)

  it("has one version in the library, the changelog and its rockspec, which tools/release changes", function()
    assert.equal(VERSION, Lab.read("CHANGELOG.md"):match("\n## (%d%S*)"))
    assert.equal(
      "",
      succeed(("cd %s && tools/release %s && git status --porcelain lua *.rockspec"):format(clone, VERSION))
    )
    succeed(("cd %s && sed -i '0,/^## /s//## Unreleased\\n\\n## /' CHANGELOG.md && tools/release 9.8.7"):format(clone))
    assert.equal("jobq-9.8.7-1.rockspec\njobq-scm-1.rockspec\n", succeed("cd " .. clone .. " && ls *.rockspec"))
    assert.matches('version = "9.8.7"', Lab.read(clone .. "/lua/jobq.lua"))
  end)

  if LUA_5_5 then
    return -- The other cases need the LuaRocks of the system, which knows the other runtimes.
  end

  it("has a command for each runtime, and `jobq` stays on 5.4 once that is installed", function()
    local tree, app = lab:path(), Lab.write(lab:path(".lua"), "error(jit and 'on luajit' or 'on lua5.4')")
    local function runtime_of(command)
      return fail(("cd / && %s/bin/%s work %s --url %s"):format(tree, command, app, lab.server.url)):match(
        "on (lua[%w.]+)"
      )
    end
    for _, step in ipairs({ { "5.1", "luajit" }, { "5.4", "lua5.4" }, { "5.1", "lua5.4" } }) do
      succeed(make(step[1], tree))
      assert.equal(step[2], runtime_of("jobq"))
    end
    assert.equal("luajit", runtime_of("jobq-luajit"))
    assert.equal("jobq\njobq-5.4\njobq-luajit\n", succeed("ls " .. tree .. "/bin"))
  end)

  it("takes headers and library from HIREDIS_DIR, needs no pkg-config, and stops if the two disagree", function()
    local home, tree = lab:path(), lab:path()
    succeed((([[
      mkdir -p HOME/include HOME/lib &&
      cp -RL "$(pkg-config --variable=includedir hiredis | sed 's|/hiredis$||')/hiredis" HOME/include &&
      cp -P "$(cc -print-file-name=libhiredis.so)"* HOME/lib
    ]]):gsub("HOME", home)))
    local install = "export PKG_CONFIG_LIBDIR=" .. home .. " && " .. make("5.4", tree, "HIREDIS_DIR=" .. home)
    succeed(install)
    assert.matches(home .. "/lib/libhiredis", succeed(("ldd %s/lib/lua/5.4/jobq/core.so"):format(tree)), 1, true)
    run_readme(tree, "5.4")

    -- A field more in front is how the structs of 1.x differ from those of 0.14.
    succeed(("sed -i 's/^typedef struct redisReply {/& double other;/' %s/include/hiredis/hiredis.h"):format(home))
    assert.matches("headers of hiredis are of another version", fail(install))
    succeed("rm " .. home .. "/lib/*")
    assert.matches("Could not find library file for HIREDIS", fail(install))
  end)

  it("stops a build without hiredis.pc, or for Lua 5.2 or 5.3, with the cause", function()
    assert.matches("jobq needs hiredis", fail(("PKG_CONFIG_LIBDIR=%s make -C %s core-5.4"):format(lab.dir, clone)))
    for _, number in ipairs({ 502, 503 }) do
      local headers = lab:path()
      succeed(
        ("cp -RL /usr/include/lua5.4 %s && sed -i '/define LUA_VERSION_NUM/s/504/%d/' %s/lua.h"):format(
          headers,
          number,
          headers
        )
      )
      assert.matches(
        "jobq runs on Lua 5.4, 5.5 and LuaJIT",
        fail(("make -C %s core LUA_INCDIR=%s"):format(clone, headers))
      )
    end
  end)
end)
