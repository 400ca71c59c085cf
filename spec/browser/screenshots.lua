-- Pictures of the dashboard over a made-up workload: spec/browser/run screenshots DIR [SECONDS].
-- docs/dashboard.png is its queues.png.
local Browser = require("spec.browser.browser")
local Lab = require("spec.support.lab")
local core = require("jobq.core")

local SECONDS = tonumber(arg[2]) or 600
local TENANTS = { "acme", "globex", "initech", "umbrella", "hooli", "stark" }
local WORKER = [[
  local worker = jobq.new({ url = URL }):worker({ queues = { %q } })
  worker:handle("*", function(args, job)
    core.sleep(%g)
    if job.name == "deliver" and args.order %% 23 == 0 then
      error(args.order %% 3 == 0 and "the gateway refused order " .. args.order or "no answer within 10 s", 0)
    elseif args.tenant == "initech" then
      error("the account is locked", 0)
    end
  end)
  worker:run()
]]

local function produce(client, tick)
  local tenant = TENANTS[tick % 11 % #TENANTS + 1]
  assert(client:queue("ledger"):enqueue("post", { entry = tick, tenant = tenant }, { group = tenant, backoff = 900 }))
  local wave = 1 + math.sin(tick / 150) * 0.7 + math.sin(tick / 47) * 0.25
  for n = 1, math.floor(wave * 8.5) do
    assert(client:queue("thumbnails"):enqueue("resize", { image = tick * 100 + n, width = 640 }))
  end
  for n = 1, math.floor(wave * 3) do
    assert(
      client:queue("webhooks"):enqueue(
        "deliver",
        { order = tick * 7 + n },
        { attempts = 1 + n % 2, backoff = 900, meta = { trace = "4bf92f35" } }
      )
    )
  end
  local options = { delay = tick % 4 == 0 and 900 or nil }
  assert(client:queue("reports"):enqueue("render", { account = tick }, options))
end

local function shoot(lab)
  lab:use(lab:start_server())
  local workers = { { "thumbnails", 0.04 }, { "thumbnails", 0.04 }, { "webhooks", 0.05 }, { "reports", 0.3 } }
  workers[#workers + 1] = { "exports", 1 }
  workers[#workers + 1] = { "ledger", 0.1 }
  for _, worker in ipairs(workers) do
    lab:lua(WORKER:format(worker[1], worker[2]))
  end
  local exports = lab.client:queue("exports")
  assert(exports:pause() and exports:enqueue("archive", { year = 2024 }))
  assert(exports:schedule("nightly", { cron = "0 3 * * *", tz = "Europe/Berlin", name = "archive" }))
  assert(lab.client:queue("webhooks"):configure({ rate = { 50, 1 } }))
  local ledger = lab.client:queue("ledger")
  assert(ledger:configure({ ordered = true }) and ledger:group("hooli"):pause())
  assert(ledger:group("acme"):configure({ rate = { 30, 60 } }))
  for tick = 1, SECONDS * 5 do
    produce(lab.client, tick)
    core.sleep(0.2)
  end
  local browser = Browser.start(lab)
  browser:emulate(1200, 720)
  browser:open("?span=recent")
  browser:screenshot(arg[1] .. "/queues.png")
  local dead = assert(lab.client:queue("webhooks"):list("dead"))[1]
  local pages = {
    queues = "?",
    queue = "?queue=webhooks",
    dead = "?queue=webhooks&state=dead",
    errors = "?queue=webhooks&view=errors",
    job = "?id=" .. dead.id,
    delayed = "?queue=webhooks&state=delayed",
    groups = "?queue=ledger&view=groups",
    group = "?queue=ledger&view=group&group=initech",
    workers = "?view=workers",
    schedules = "?view=schedules",
    running = "?queue=reports&state=running",
  }
  for name, query in pairs(pages) do
    browser:open(query)
    browser:emulate(390, 1100)
    browser:screenshot(("%s/%s-phone.png"):format(arg[1], name))
    browser:emulate(1200, 720, "dark")
    browser:screenshot(("%s/%s-dark.png"):format(arg[1], name))
  end
end

local lab = Lab.new()
local ok, problem = xpcall(shoot, debug.traceback, lab)
lab:close()
assert(ok, problem)
