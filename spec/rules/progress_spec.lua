-- Rule F: progress is no failure.
local Lab = require("spec.support.lab")

describe("a job of twenty steps and three attempts", function()
  local lab = Lab.each(before_each, after_each)

  -- Each of five steps has trouble the first time that it is tried.
  local BODY = [[
    for n = 1, 20 do
      job:step("step " .. n, function()
        local path = DIR .. "/tried" .. n
        if n %% 4 == 0 and not os.rename(path, path) then
          io.open(path, "w"):close()
          %s
        end
      end)
    end
  ]]

  for name, trouble in pairs({
    errors = [[error("once")]],
    timeouts = [[while true do jobq.sleep(0.01) end]],
    kills = [[require("jobq.process").kill(core.pid(), "KILL")]],
  }) do
    it("is done after five " .. name .. ", with new steps between them", function()
      assert(lab.q:enqueue("job", {}, { id = "j", backoff = 0, timeout = name == "timeouts" and 0.5 or nil }))
      local worker
      Lab.eventually(function()
        if not worker or worker:ended() then
          worker = lab:worker(BODY:format(trouble), { lease = 0.5, interpreter = { "lua5.4" } })
        end
        return lab.q:stats().totals.done == 1
      end, 60)
      assert.is_true(lab.q:stats().totals.retried >= 5)
    end)
  end

  it("is dead after three failures in a row, the first of which followed a step", function()
    local attempts = {}
    assert(lab.q:enqueue("job", {}, { id = "j", backoff = 0 }))
    lab:drain(function(_, job)
      if attempts[2] then
        job:step("first", function() end)
      end
      table.insert(attempts, job.attempt)
      error("again")
    end)
    assert.same({ { 1, 2, 1, 2, 3 }, "dead" }, { attempts, lab.q:get("j").state })
  end)
end)
