-- Headless Chromium or Firefox, through the WebDriver protocol, on `jobq web`.
local Lab = require("spec.support.lab")
local core = require("jobq.core")
local http = require("socket.http")
local json = require("jobq.util.json")
local ltn12 = require("ltn12")
local mime = require("mime")

local Browser = {}
Browser.__index = Browser

local ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
local FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
  .. "--disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars"

--- Returns the command's value, or nil and a message.
function Browser:ask(method, path, body)
  local text, chunks = body and json.encode(json.object(body)), {}
  local _, status = http.request({
    url = self.base .. path,
    method = method,
    headers = { ["Content-Length"] = text and #text },
    source = text and ltn12.source.string(text),
    sink = ltn12.sink.table(chunks),
  })
  local value = (json.decode(table.concat(chunks)) or {}).value
  if status ~= 200 then
    return nil, value and value.message or status
  end
  return value
end

function Browser:post(path, body)
  local value, message = self:ask("POST", path, body or {})
  assert(value ~= nil, message)
  return value
end

--- Starts `jobq web --writable` on the lab's server, and returns the address that it prints.
function Browser:serve(...)
  local web = self.lab:spawn({ "lua5.4", "bin/jobq", "--url", self.lab.server.url, "web", "--writable", ... })
  self.web = web
  self.lab:defer(function()
    if not web:ended() then
      web:signal("TERM")
      web:wait()
    end
  end)
  return Lab.eventually(function()
    return web:output():match("^(http://%S+)\n"), web:output()
  end)
end

--- Starts a browser's driver, and returns its port and the capabilities to ask for.
local DRIVERS = {}

function DRIVERS.chromium(lab)
  local driver, args = lab:spawn({ "chromedriver", "--port=0" }), { "--user-data-dir=" .. lab:path() }
  for flag in (FLAGS .. (lab:shell("id -u") == "0\n" and " --no-sandbox" or "")):gmatch("%S+") do
    args[#args + 1] = flag
  end
  local port = Lab.eventually(function()
    return driver:output():match("successfully on port (%d+)"), driver:output()
  end)
  return port, { ["goog:chromeOptions"] = { args = args }, ["goog:loggingPrefs"] = { browser = "SEVERE" } }
end

function DRIVERS.firefox(lab)
  local driver = lab:spawn({ "env", "HOME=" .. lab.dir, "geckodriver", "--port=0", "--profile-root=" .. lab.dir })
  local port = Lab.eventually(function()
    return driver:output():match("Listening on [%d.]+:(%d+)"), driver:output()
  end)
  local binary = lab:shell("readlink -f $(command -v firefox-esr)"):match("%S+")
  return port, { ["moz:firefoxOptions"] = { binary = binary, args = { "-headless" } } }
end

--- Opens the dashboard's first page.
function Browser.start(lab, name)
  local self = setmetatable({ lab = lab }, Browser)
  local address, port, wanted = self:serve(), DRIVERS[name or "chromium"](lab)
  self.base = "http://127.0.0.1:" .. port
  wanted.acceptInsecureCerts = true
  wanted.unhandledPromptBehavior = "ignore"
  self.base = self.base .. "/session/" .. self:post("/session", { capabilities = { alwaysMatch = wanted } }).sessionId
  lab:defer(function()
    self:ask("DELETE", "")
  end)
  self:post("/url", { url = address })
  self.home = assert(self:script("return location.href")):match("^[^?]*") -- The token leads to a secret path.
  return self
end

function Browser:open(query)
  self:post("/url", { url = self.home .. query })
end

function Browser:script(source, ...)
  return self:ask("POST", "/execute/sync", { script = source, args = { ... } })
end

--- Tries again while the element is not there yet, or has just been renewed.
function Browser:act(selector, action, body)
  Lab.eventually(function()
    local found, message = self:ask("POST", "/element", { using = "css selector", value = selector })
    if not found then
      return nil, message
    end
    return self:ask("POST", ("/element/%s/%s"):format(found[ELEMENT], action), body or {})
  end)
end

--- A page ignores its buttons for a moment after an action, as the second half of a double click.
function Browser:click(selector)
  Lab.eventually(function()
    return self:script("return performance.now() >= settledAt")
  end)
  self:act(selector, "click")
end

function Browser:submit(selector, text)
  self:act(selector, "value", { text = text .. "\238\128\135" }) -- the Enter key
end

--- Moves the mouse to the middle of an element, or with no selector to the corner. Then it makes two clicks, `gap`
--- milliseconds apart, if that is given.
function Browser:point(selector, gap)
  local find = "const r = document.querySelector(arguments[0]).getBoundingClientRect();"
    .. "return [r.x + r.width / 2, r.y + r.height / 2].map(Math.round)"
  local at = selector and assert(self:script(find, selector)) or { 1, 1 }
  self:devtools("Input.dispatchMouseEvent", { type = "mouseMoved", x = at[1], y = at[2] })
  if gap then
    local down, up = { type = "pointerDown", button = 0 }, { type = "pointerUp", button = 0 }
    local steps =
      { { type = "pointerMove", x = at[1], y = at[2] }, down, up, { type = "pause", duration = gap }, down, up }
    self:post("/actions", { actions = { { type = "pointer", id = "mouse", actions = steps } } })
  end
end

function Browser:devtools(command, parameters)
  return self:post("/goog/cdp/execute", { cmd = command, params = parameters })
end

--- The texts of all the elements that match, with commas between them.
function Browser:text(selector)
  return self:script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent).join()", selector)
end

--- Waits until an element's text holds `text`.
function Browser:await(selector, text)
  Lab.eventually(function()
    local shown = self:text(selector)
    return type(shown) == "string" and shown:find(text, 1, true), selector .. ": " .. tostring(shown)
  end)
end

function Browser:emulate(width, height, scheme)
  local metrics = { width = width, height = height, deviceScaleFactor = 1.5, mobile = false }
  local media = { features = { { name = "prefers-color-scheme", value = scheme or "light" } } }
  self:devtools("Emulation.setDeviceMetricsOverride", metrics)
  self:devtools("Emulation.setEmulatedMedia", media)
end

--- Script errors, refusals by the page's policy, and failed loads.
function Browser:errors()
  local messages = {}
  for i, entry in ipairs(self:post("/se/log", { type = "browser" })) do
    messages[i] = entry.message
  end
  return table.concat(messages, "\n")
end

function Browser:screenshot(path)
  core.sleep(0.2) -- for the paint
  Lab.write(path, (mime.unb64(assert(self:ask("GET", "/screenshot")))))
end

return Browser
