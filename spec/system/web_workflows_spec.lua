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
      "Timeline .* <b>split</b> step done .* pages await waiting .*"
        .. "58 of 60 done, 1 failed .*:40 page q dead no ink child:%x+:50 page other waiting ",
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
    assert.matches(":1 page q done .*:25 page q done 1–25 of 60 Next", site:text(first))
    assert.matches(":40 page q dead no ink .*:50 page other waiting ", site:text(site:link(first, "Next")))
    assert.is_nil(site:link(first, "child:%x+:1<"))
    assert.matches("Error child:%x+:40 page q dead no ink $", (site:text(site:link(first, "dead<")):gsub(" +$", " ")))
    local done = site:link(site:link(first, "done<"), "Next")
    assert.matches(":26 page .*:52 page q done 26–50", (site:text(done):gsub("← Previous First ", "")))
    site:page("?queue=q&view=children&of=nobody", 404)
    site:page("?queue=q&view=children&of=p&cursor=x", 400)
  end)

  it("leads from a child to its parent, and not to that id's follow-up", function()
    assert.equal("queued", select(2, lab.q:enqueue("root", { n = 2 }, { id = "p", group = "g", replace = true })))
    local child = site:link(PARENT .. "&state=blocked", "child:%x+:50<")
    assert.matches(" p blocked .*Other copies of this id: waiting", site:text(site:link(child, "p<")))
  end)

  it("cancels a parent with its descendants, and says so first", function()
    local form = site:form(PARENT, "cancel")
    assert.matches("descendants are cancelled too", form.question)
    site:send(form)
    assert.same({ 0, 0 }, { lab.q:stats().blocked, lab.client:queue("other"):stats().waiting })
  end)
end)
