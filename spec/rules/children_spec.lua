-- Rule C: a child belongs to its parent.
local Cli = require("spec.support.cli")
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local workflows = require("spec.support.workflows")

local QUEUES = { queues = { "q", "other" } }

describe("a child", function()
  local lab, installed = Lab.each(before_each, after_each), Cli.installer(teardown)
  local other, broken, ran

  before_each(function()
    other, broken, ran = lab.client:queue("other"), {}, {}
  end)

  --- A job awaits a child for each word of `args.children`, in the other queue. A child has those of `args[its name]`.
  local function handle(args, job)
    local children = {}
    for name in (args.children or ""):gmatch("%S+") do
      table.insert(children, { name, { children = args[name] }, { queue = "other", group = args.group } })
    end
    job:await("children", children, { partial = args.partial })
    table.insert(ran, job.name)
    return broken[job.name] or job.name
  end

  local function burst(options)
    return workflows.burst(lab, { ["*"] = handle }, options or QUEUES)
  end

  local function start(args)
    assert(lab.q:enqueue("order", args, { id = "p", keep = 600 }))
    burst()
  end

  local function child(position)
    return assert(lab.q:children("p"))[position].id
  end

  local function state()
    return lab.q:get("p").state
  end

  it("is not retried once its parent has gone on", function()
    broken.ship = jobq.fatal("no courier")
    start({ children = "ship", partial = true })
    broken.ship = nil
    assert.equal("done", state())
    local code, message = Lab.code(other:retry(child(1)))
    assert.same({ "conflict", "its parent has gone on" }, { code, message:match("its parent has gone on") })
    assert.same({ 0, { parent_ended = 1 } }, { other:retry_dead() })
    for _, words in ipairs({ { "retry", "other", "--like", child(1) }, { "retry", "other", "--all" } }) do
      local status, out, err = installed(lab):run(words)
      assert.same({ 0, "retried 0 jobs\n" }, { status, out })
      assert.matches("Skipped 1 that had a parent that has gone on or ended", err)
    end
    assert.same({ parent_ended = 1 }, installed(lab):json({ "retry", "other", "--all" }).skipped)
    assert.same({ 0, { "ship", "order" } }, { burst(), ran })
  end)

  for name, remove in pairs({
    cancelled = function()
      assert(lab.q:retry("p") and lab.q:cancel("p"))
    end,
    deleted = function()
      assert(lab.q:delete("p"))
    end,
    purged = function()
      assert(lab.q:purge("dead"))
    end,
    discarded = function()
      assert(lab.q:configure({ dead_ttl = 0.001 }))
      jobq.sleep(0.01)
    end,
    destroyed = function()
      assert(lab.q:destroy())
    end,
  }) do
    it("is not retried once its parent was " .. name, function()
      broken.ship = jobq.fatal("no courier")
      start({ children = "ship" })
      local id = child(1)
      remove()
      assert.equal("conflict", (Lab.code(other:retry(id))))
      assert.equal(0, burst())
    end)
  end

  it("that is retried makes its blocked parent wait for it again", function()
    broken.ship, broken.bill = jobq.fatal("no courier"), jobq.later(600)
    start({ children = "ship bill" })
    broken = { ship = jobq.later(600) }
    assert(other:retry(child(1)) and other:promote(child(2)))
    burst()
    assert.same({ "blocked", "delayed done" }, { state(), workflows.states(lab.q, "p") })
    broken = {}
    assert(other:promote(child(1)))
    burst()
    assert.same({ "done", { total = 2, done = 2, failed = 0 } }, { state(), lab.q:get("p").children })
  end)

  it("that is retried holds back a parent that was about to die of it", function()
    broken.ship = jobq.fatal("no courier")
    assert(lab.q:enqueue("order", { children = "ship" }, { id = "p", keep = 600 }))
    burst({ queues = { "q" } })
    burst({ queues = { "other" } })
    assert.equal("waiting", state())
    broken = {}
    assert(other:retry(child(1)))
    burst()
    assert.same({ "done", { "ship", "ship", "order" } }, { state(), ran })
  end)

  for _, partitions in ipairs({ 1, 4 }) do
    it(("that is retried revives the ancestors that died of it, on %d partitions"):format(partitions), function()
      assert(lab.q:configure({ partitions = partitions }) and other:configure({ partitions = partitions }))
      broken.label = jobq.fatal("no ink")
      start({ children = "ship bill", ship = "label pack" })
      assert.same({ "dead", 2 }, { state(), other:stats().dead })
      broken, ran = {}, {}
      assert(other:retry(other:children(child(1))[1].id))
      assert.same({ "blocked", "blocked done" }, { state(), workflows.states(lab.q, "p") })
      burst()
      assert.same({ "done", { "label", "ship", "order" } }, { state(), ran })
    end)
  end

  it("that is retried leaves its dead sibling dead, and then its parent again", function()
    broken.ship, broken.bill = jobq.fatal("no courier"), jobq.fatal("no bank")
    start({ children = "ship bill" })
    broken, ran = {}, {}
    assert(other:retry(child(1)))
    burst()
    assert.matches("1 of 2 children failed.*no bank", lab.q:get("p").error)
    assert.same({ 1 }, { other:retry_dead() })
    burst()
    assert.same({ "done", { "ship", "bill", "order" } }, { state(), ran })
  end)

  it("runs once when a bulk retry takes it together with its ancestors", function()
    broken.label = jobq.fatal("no ink")
    start({ children = "ship", ship = "label" })
    broken, ran = {}, {}
    assert.same({ 1, 2 }, { lab.q:retry_dead(), other:retry_dead() })
    burst()
    assert.same({ "done", { "label", "ship", "order" } }, { state(), ran })
    assert.same({ 0, 0 }, { lab.q:stats().dead, other:stats().dead })
  end)

  it("goes with its parent, after its queue was emptied and repartitioned", function()
    for n = 1, 20 do
      assert(lab.q:enqueue("order", { children = ("ship "):rep(100), n = n }))
    end
    burst({ queues = { "q" } })
    assert.equal(2000, other:purge("waiting"))
    burst({ queues = { "q" } })
    assert(other:configure({ partitions = 5 }))
    assert.equal(20, lab.q:retry_dead())
    burst({ queues = { "q" } })
    assert.same({ 2000, 20, 0 }, { other:stats().waiting, lab.q:purge("blocked"), other:stats().waiting })
  end)

  it("goes with a parent whose group is purged, which counts and lists that parent", function()
    local group = lab.q:group("acme")
    assert(lab.q:enqueue("order", { children = "ship bill" }, { id = "p", group = "acme" }))
    burst({ queues = { "q" } })
    assert.same({ 1, "p", "acme" }, { group:stats().blocked, group:list()[1].id, lab.q:groups()[1].name })
    assert.equal("p", installed(lab):json({ "list", "q", "blocked", "--group", "acme" }).jobs[1].id)
    assert.same({ 1, 0, 0 }, { group:purge(), other:stats().waiting, lab.q:stats().groups })
  end)
end)
