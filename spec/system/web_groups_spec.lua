-- The dashboard's pages of groups.
local Dashboard = require("spec.support.dashboard")
local Lab = require("spec.support.lab")
local escape = require("socket.url").escape
local groups = require("spec.support.groups")

local GROUPS = "?queue=q&view=groups"

describe("the dashboard's groups", function()
  local lab = Lab.each(before_each, after_each)
  local site

  before_each(function()
    site = Dashboard.start(lab)
  end)

  local function fill(count)
    for first = 1, count, 1000 do
      local jobs = {}
      for n = first, math.min(first + 999, count) do
        jobs[#jobs + 1] = { "job", { n = n }, { group = ("Shop%05d"):format(n) } }
      end
      assert(lab.q:enqueue_many(jobs))
    end
  end

  --- The names on a page and on all after it, and the number of pages.
  local function walk(target)
    local names, pages = {}, 0
    while target do
      for name in site:page(target):gmatch('<tr data%-key="([^"]*)"') do
        names[#names + 1] = name
      end
      target, pages = site:link(target, "Next"), pages + 1
    end
    return names, pages
  end

  it("have no tab in a queue without any", function()
    assert(lab.q:enqueue("job"))
    assert.not_matches("groups", site:text("?queue=q"))
    assert.matches("No group has jobs", site:text(GROUPS))
  end)

  it("are listed the fullest first, a page at a time, with the queue's settings for them", function()
    assert(lab.q:configure({ partitions = 3, group_rate = { 100, 630 }, group_concurrency = 2, ordered = true }))
    fill(30)
    groups.fill(lab.q, "a1 a2 z1 z2 z3")
    local names = walk(GROUPS)
    assert.same({ 32, "z", "a", "Shop00001", "Shop00030" }, { #names, names[1], names[2], names[3], names[32] })
    assert.matches("26–32 of 32", site:text(site:link(GROUPS, "Next")))
    assert.matches("group_rate 100 per 10 min 30 s · group_concurrency 2 · ordered .*groups 32 ", site:text(GROUPS))
  end)

  it("are searched a stretch at a time, and a whole name is found at once", function()
    assert(lab.q:configure({ partitions = 2 }))
    fill(12000)
    local names, pages = walk(GROUPS .. "&filter=999")
    assert.same({ 21, 2, "Shop00999", "Shop11999" }, { #names, pages, names[1], names[21] })
    assert.matches("No groups on this page.*Next goes on", site:text(GROUPS .. "&filter=shop11999"))
    assert.same({ "Shop11999" }, (walk(GROUPS .. "&filter=shop11999")))
    assert.matches('data-key="Shop11999"', site:page(GROUPS .. "&filter=Shop11999"), 1, true)
    assert.same({ "Shop11999" }, (walk(GROUPS .. "&filter=Shop11999")))
    assert.same({}, (walk(GROUPS .. "&filter=" .. escape(".*"))))
  end)

  it("are paused and resumed under any name, with a notice while that holds", function()
    local name = "<i>a&b  %41\255"
    assert(lab.q:enqueue("job", {}, { id = "x", group = name }))
    local paused = site:press(GROUPS, "pause_group")
    assert.matches("Paused the group <i>a&b %41\\xff", site:text(paused), 1, true)
    assert.not_matches("<i>", site:page(paused))
    assert.same({ true, false }, { lab.q:group(name):stats().paused, lab.q:stats().paused })
    assert.matches("Its group is paused", site:text("?queue=q&id=x"))
    assert.matches("Resumed the group", site:text(site:press(site:link("?queue=q&id=x", "&lt;i"), "resume_group")))
    assert.not_matches("Paused the group", site:text(paused))
    assert.not_matches("<button", site:page("/look" .. GROUPS))
  end)

  it("show the job at the head of one that is stopped, and why it waits", function()
    assert(lab.q:configure({ ordered = true }))
    assert(lab.q:group("d"):configure({ rate = { 1, 600 }, weight = 3 }))
    groups.fill(lab.q, "a1 a2 b1 b2 c1 c2 d1 d2", { backoff = 600 })
    local body = [[
      if job.id == "a1" then return nil, "card refused" elseif job.id == "b1" then return jobq.throttle(600) end
      if job.id == "c1" then jobq.sleep(600) end
    ]]
    lab:worker(body, { concurrency = 4 })
    for _, expected in ipairs({
      "a held up 1 .- a1 card refused Attempt 1 of 3 failed",
      "b throttled .- b1 Its group is throttled for %d+",
      "c1 It is running",
      "d2 Its group's rate allows no job for %d+",
    }) do
      Lab.eventually(function()
        local shown = site:text(GROUPS)
        return shown:find(expected), shown
      end)
    end
    assert.matches("behind the job 'a1'", site:text("?queue=q&id=a2"))
    assert.matches("a1 delayed", site:text(site:link("?queue=q&id=a2", "a1")))
    assert.matches(
      "card refused .* It is due in .*Promote Cancel job .*a1 job delayed .*a2 job waiting",
      site:text("?queue=q&view=group&group=a")
    )
    assert.matches("rate 1 per 10 min weight 3", site:text("?queue=q&view=group&group=d"))
  end)

  it("refuse a bad name or cursor with the cause", function()
    groups.fill(lab.q, "a1")
    assert.matches("the group is empty", site:text("?queue=q&view=group", 400))
    assert.matches("cursor", site:text(GROUPS .. "&cursor=x", 400))
    assert.matches("cursor", site:text("?queue=q&view=group&group=a&cursor=x", 400))
    assert.matches("No group's name has that", site:text(GROUPS .. "&filter=" .. ("x"):rep(3000)))
  end)
end)
