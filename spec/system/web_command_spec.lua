-- jobq web, as a process.
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local certificates = require("spec.support.certificates")
local servers = require("spec.support.servers")
local socket = require("socket")

describe("jobq web", function()
  local lab = Lab.each(before_each, after_each)

  --- Its temporary files go under the lab's "tmp".
  local function launch(command)
    return lab:spawn({ "sh", "-c", ("mkdir -p %s/tmp; TMPDIR=%s/tmp exec %s"):format(lab.dir, lab.dir, command) })
  end

  local function start(command)
    local process = launch(command)
    local address = Lab.eventually(function()
      return process:output():match("^http://127%.0%.0%.1:(%d+/%?token=%x+)\n"), process:output()
    end)
    local port, token = tonumber(address:match("^%d+")), address:match("%x+$")
    local function get(path)
      return Nginx.fetch(port, path, { headers = { Authorization = "Bearer " .. token } })
    end
    return { process = process, port = port, token = token, get = get }
  end

  local function web(flags, runtime)
    return ("%s bin/jobq --url %s web %s"):format(runtime or "lua5.4", lab.server.url, flags or "")
  end

  local function failure(command)
    local process = launch(command)
    return select(2, process:wait()), process:output()
  end

  it("lets in only the token's holder, under a loopback name", function()
    assert(lab.q:enqueue("job"))
    local served = start(web())
    local function status(path, headers)
      return Nginx.fetch(served.port, path, { headers = headers }).status
    end
    for _, path in ipairs({ "/", "/metrics", "/?token=", "/?token=" .. ("0"):rep(32) }) do
      assert.equal(403, status(path))
    end
    local entry = Nginx.fetch(served.port, "/?queue=q&token=" .. served.token)
    local path = entry.headers["set-cookie"]:match("; Path=(/%x+/);")
    assert.same({ 26, path .. "?queue=q" }, { #path, entry.headers.location })
    assert.not_matches(path:sub(2, -2), served.token)
    local cookie = entry.headers["set-cookie"]:match("^([^;]*);.*HttpOnly")
    assert.equal(200, status("/", { Authorization = "bearer " .. served.token }))
    assert.equal(200, status(path .. "?queue=q", { Cookie = cookie }))
    assert.equal(200, status("/", { Cookie = cookie, Host = "localhost:9" }))
    assert.equal(403, status("/", { Cookie = cookie, Host = "localhost.example.test" }))
    assert.equal(403, status("/?token=" .. served.token, { Host = "example.test" }))
    assert.matches('jobq_jobs{queue="q",state="waiting"} 1', served.get("/metrics").body, 1, true)
    assert.not_matches("<button", served.get("/?queue=q").body)
  end)

  it("runs on LuaJIT too, and has buttons with --writable", function()
    assert(lab.q:enqueue("job"))
    assert.matches("<button", start(web("--writable", "luajit")).get("/?queue=q").body)
  end)

  it("leaves nothing behind when it is stopped, and no nginx when it is killed", function()
    local served = start(web())
    served.process:signal("INT")
    assert.same({ "exit", 0 }, { served.process:wait() })
    assert.is_nil(socket.connect("127.0.0.1", served.port))
    assert.equal("", (lab:shell("ls " .. lab.dir .. "/tmp")))
    served = start(web())
    served.process:kill()
    Lab.eventually(function()
      local connection = socket.connect("127.0.0.1", served.port)
      return not (connection and connection:close())
    end)
  end)

  it("connects as the other commands do, and leaves the password in no file", function()
    local certs = certificates(lab)
    local server = servers.tls_server(lab, certs, { requirepass = "hunter2" })
    local url = "rediss://:hunter2@localhost:" .. server.tls_port
    local served = start(("env JOBQ_URL=%s lua5.4 bin/jobq --tls-ca-file %s web"):format(url, certs.ca_file))
    assert.matches("No queues yet", served.get("/").body)
    assert.equal("", (lab:shell("grep -rl hunter2 " .. lab.dir .. "/tmp")))
  end)

  it("finds the LuaJIT core beside that of Lua 5.4, or says how to install it", function()
    local tree, build = lab.dir .. "/tree/lib/lua", package.searchpath("jobq.core", package.cpath):match("(.*)/5%.4/")
    lab:shell(("mkdir -p %s/5.4/jobq %s/5.1/jobq; cp %s/5.4/jobq/*.so %s/5.4/jobq"):format(tree, tree, build, tree))
    local command = ("env HOME=%s 'LUA_CPATH_5_4=%s/5.4/?.so' %s"):format(lab.dir, tree, web())
    local status, said = failure(command)
    assert.equal(1, status)
    assert.matches("only for Lua 5.4.*luarocks %-%-lua%-version=5.1 make", said)
    lab:shell(("cp %s/jit/jobq/core.so %s/5.1/jobq"):format(build, tree))
    assert.equal(200, start(command).get("/").status)
  end)

  it("says what else is wrong", function()
    local plain = Lab.write(lab:path(), "#!/bin/sh\necho 'nginx version: nginx/1.22.1' --prefix=" .. lab.dir)
    lab:shell("chmod +x " .. plain)
    local cases = {
      { web("--nginx " .. lab:path()), 1, "cannot run .* apt install nginx" },
      { web("--nginx " .. plain), 1, "has no Lua module.*libnginx%-mod%-http%-lua" },
      { web("--port 70000"), 2, "from 1 to 65535" },
      { web("--port " .. lab.server.port), 1, "already in use" },
      { "lua5.4 bin/jobq --redis-timeout 0.1 --url unix://" .. lab:path() .. " web", 1, "cannot connect" },
    }
    for _, case in ipairs(cases) do
      local status, said = failure(case[1])
      assert.matches(case[3], said)
      assert.equal(case[2], status)
    end
  end)
end)
