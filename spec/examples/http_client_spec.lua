-- examples/http_client.lua, in the opening example of docs/workers.md and alone, against a real nginx.
local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")
local certificates = require("spec.support.certificates")
local process = require("jobq.process")
local request = require("examples.http_client")

local LOCATIONS = [[
location = /echo {
  content_by_lua_block { ngx.req.read_body() ngx.print(ngx.var.args, " ") ngx.flush() ngx.print(ngx.var.request_body) }
}
location = /empty { return 204; }
location = /busy { return 503 "busy"; }
location = /together {
  content_by_lua_block {
    local app = require("app")
    app.begun = app.begun + 1
    repeat ngx.sleep(0.01) until app.begun >= 20
  }
}
]]

describe("the example HTTP client", function()
  local lab = Lab.each(before_each, after_each)

  it("reads chunked, sized and empty answers", function()
    local base = "http://127.0.0.1:" .. Nginx.start(lab, { server = LOCATIONS }).port
    local body = ("line\r\n\0"):rep(1000)
    local echo = assert(request("POST", base .. "/echo?a=1", body))
    assert.same({ 200, "chunked", "a=1 " .. body }, { echo.status, echo.headers["transfer-encoding"], echo.body })
    local busy, empty = assert(request("GET", base .. "/busy")), assert(request("GET", base .. "/empty"))
    assert.same({ 503, "busy", 204, "" }, { busy.status, busy.body, empty.status, empty.body })
  end)

  it("returns a message for a server that is gone, a bad URL and a bad header", function()
    local nginx = Nginx.start(lab)
    local base = "http://127.0.0.1:" .. nginx.port
    assert.matches("must be http", select(2, request("GET", base .. "/a b")))
    assert.matches("line break", select(2, request("GET", base, nil, { a = "b\r\nc: d" })))
    nginx:stop("TERM")
    assert.matches("refused", select(2, request("GET", base)))
  end)

  it("yields, so that the manual's worker has 20 requests open at once", function()
    local url = ("http://127.0.0.1:%d/together"):format(Nginx.start(lab, { server = LOCATIONS }).port)
    local hooks = lab.client:queue("hooks")
    for n = 1, 20 do
      assert(hooks:enqueue("deliver", { url = url, body = tostring(n) }, { attempts = 1, timeout = 20 }))
    end
    local block = Lab.read("docs/workers.md"):match("```lua\n(.-)```")
    local prelude = "package.path = 'examples/?.lua;' .. package.path client = require('jobq').new { url = %q }\n"
    local program = prelude:format(lab.server.url) .. block:gsub("worker:run%(%)", "worker:run({ burst = true })")
    local output, status = lab:shell(Lab.LUA .. " " .. Lab.write(lab:path(".lua"), program))
    assert.same({ 0, 20 }, { status, hooks:stats().totals.done }, output)
  end)

  it("#not_5_5 accepts only a trusted certificate for the host", function()
    local certs, port = certificates(lab, "DNS:localhost"), assert(process.free_port())
    local tls = "listen 127.0.0.1:%d ssl; ssl_certificate %s; ssl_certificate_key %s;"
    Nginx.start(lab, { server = tls:format(port, certs.server.cert_file, certs.server.key_file) .. LOCATIONS })
    local source = [[
      local response, problem = require("examples.http_client")("GET", ...)
      print(response and response.body or problem)]]
    local path = Lab.write(lab:path(".lua"), source)
    local function get(host, ca_file)
      return (lab:shell(("SSL_CERT_FILE=%s %s %s https://%s:%d/busy"):format(ca_file, Lab.LUA, path, host, port)))
    end
    assert.equal("busy\n", get("localhost", certs.ca_file))
    assert.matches("certificate verify failed", get("localhost", certs.other_ca_file))
    assert.matches("certificate verify failed", get("127.0.0.1", certs.ca_file))
  end)
end)
