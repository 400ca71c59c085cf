-- What the dashboard shows of tags, logs and past runs.
local Dashboard = require("spec.support.dashboard")
local Lab = require("spec.support.lab")

describe("the dashboard, with a job that has failed once and logged,", function()
  local lab = Lab.each(before_each, after_each)
  local site

  before_each(function()
    site = Dashboard.start(lab)
    assert(lab.q:enqueue("job", {}, { id = "j", tags = { "<i>order</i>", "plain" }, backoff = 0, keep = 60 }))
    lab:drain(function(_, job)
      job:log("<script>line " .. job.attempt)
      assert(job.attempt > 1, "<b>refused")
    end)
    assert(lab.client:queue("other"):enqueue("mail", {}, { id = "second", tags = { "plain" } }))
  end)

  it("shows its tags, its history and its log as text", function()
    local page = site:request("?queue=q&id=j").body
    for _, text in ipairs({ "&lt;i&gt;order", "&lt;b&gt;refused", "&lt;script&gt;line 1", "&lt;script&gt;line 2" }) do
      assert.matches(text, page, 1, true)
    end
    assert.not_matches("<[ib]>%a", page)
  end)

  it("finds a tag's jobs in every queue, also through the search", function()
    assert.matches("second other mail.* j q job", site:text("?tag=plain"))
    assert.matches("tag=plain", site:request("?id=plain").headers.location)
    assert.matches("No job has this tag", site:text("?tag=none"))
  end)
end)
