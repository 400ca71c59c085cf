-- What the dashboard shows of steps and children.
local Dashboard = require("spec.support.dashboard")
local Lab = require("spec.support.lab")
local jobq = require("jobq")
local workflows = require("spec.support.workflows")

local PARENT = "?queue=q&id=p"

describe("the dashboard, with a tree of jobs,", function()
  local lab = Lab.each(before_each, after_each)
  local site

  local HANDLERS = {
    root = function(_, job)
      job:step("<b>split</b>", function() end)
      local list = workflows.children("page", 60)
      list[50][3] = { queue = "other" }
      job:await("pages", list)
    end,
    page = function(args)
      return args.n == 40 and jobq.fatal("no ink")
    end,
  }

  before_each(function()
    site = Dashboard.start(lab)
    assert(lab.q:configure({ partitions = 2, ordered = true }))
    assert(lab.q:enqueue("root", {}, { id = "p", group = "g" }))
    workflows.burst(lab, HANDLERS)
  end)

  it("lists blocked jobs with their progress, and says why they and their groups wait", function()
    assert.matches("blocked 1 .* p root .*58 of 60 done, 1 failed", site:text("?queue=q&state=blocked"))
    assert.matches("It waits for its children to end", site:text(PARENT))
    assert.matches("It waits for its children to end", site:text("?queue=q&view=groups"))
  end)

  it("leads from a parent to the child that holds it up, and back", function()
    assert.matches(
      "58 of 60 done, 1 failed .*:40 q dead child:%x+:50 other waiting .*"
        .. "Steps .* <b>split</b> step done .* pages await waiting",
      site:text(PARENT)
    )
    assert.not_matches("<b>split", site:page(PARENT))
    local child = site:link(PARENT, "child:%x+:50<")
    assert.matches("waiting .*No worker serves its queue.* Parent p ", site:text(child))
    assert.matches("p blocked", site:text(site:link(child, "p<")))
  end)

  it("leads from a dead parent to the child that failed, and retries the tree", function()
    workflows.burst(lab, HANDLERS, { queues = { "q", "other" } })
    assert.matches("Error no ink", site:text(site:link(PARENT, "child:%x+:40<")))
    site:press(PARENT, "retry")
    workflows.burst(lab, { root = HANDLERS.root, page = function() end })
    assert.same({ 0, 60 }, { lab.q:stats().dead, lab.q:stats().totals.done })
  end)

  it("pages through all children", function()
    local first = site:link(PARENT, "List all its children")
    assert.matches(":1 q done .*:25 q done 1–25 Next", site:text(first))
    assert.matches(":40 q dead .*:50 other waiting ", site:text(site:link(first, "Next")))
    site:page("?queue=q&view=children&of=nobody", 404)
    site:page("?queue=q&view=children&of=p&cursor=x", 400)
  end)

  it("cancels a parent with its descendants, and says so first", function()
    local form = site:form(PARENT, "cancel")
    assert.matches("descendants are cancelled too", form.question)
    site:send(form)
    assert.same({ 0, 0 }, { lab.q:stats().blocked, lab.client:queue("other"):stats().waiting })
  end)
end)
