local Lab = require("spec.support.lab")
local Nginx = require("spec.support.nginx")

describe("job:exec in nginx", function()
  local lab = Lab.each(before_each, after_each)

  it("raises, and says why", function()
    Nginx.start(lab):run([[
      local worker = client:worker({ queues = { "q" } })
      assert(worker:handle("job", function(_, job) job:exec({ "true" }) end):start())]])
    assert(lab.q:enqueue("job", {}, { id = "j", attempts = 1 }))
    lab:await_stat("dead", 1)
    assert.matches("job:exec would block nginx", lab.q:get("j").error)
  end)
end)
