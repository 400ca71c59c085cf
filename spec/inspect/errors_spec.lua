-- Dead jobs by cause.
local Lab = require("spec.support.lab")
local causes = require("jobq.inspect.causes")
local errors = require("jobq.inspect.errors")
local excerpt = require("jobq.util.excerpt")

describe("an error's mask", function()
  local cases = {
    { "refused order <*>", "refused order 7", "refused order 1,204.50", "refused order -3" },
    { "no user <*> here", "no user deadbeefcafe here", "no user 0x7f3a here", "no user 12345678 here" },
    { "trace <*>", "trace abcdefab-abcd-4bcd-abcd-abcdefabcdef", "trace 123e4567-e89b-12d3-a456-426614174000" },
    { "to <*>: full", "to ann@example.com: full", "to o'neil+7@mail.example.org: full", "to josé@example.com: full" },
    { "<*>: refused", "10.0.0.1:6379: refused", "fe80::abcd: refused", "2001:db8:0:0:0:ff:42:a: refused" },
    { "GET <*>: timeout", "GET https://example.com/a?b=c: timeout", "GET http://example.org: timeout" },
    { "can't find <*>, won't go on", "can't find 'a b', won't go on", [[can't find "x \" y", won't go on]] },
    { "at <*> for order<*>", "at 2026-01-02T03:04:05Z for order12", "at 09:30 for order7" },
    { "app.lua:12: bad field <*>", "app.lua:12: bad field 'x'", "app.lua:12: bad field `y`" },
    { "Net::Timeout: a bad cafe", "Net::Timeout: a bad cafe" },
    { "ECONNRESET:<*>", "ECONNRESET:10.1.2.3" },
    { "注文<*>は拒否", "注文12は拒否", "注文345は拒否" },
  }
  for _, case in ipairs(cases) do
    it("is " .. case[1], function()
      for i = 2, #case do
        assert.equal(case[1], causes.mask(case[i]))
      end
    end)
  end
end)

describe("shortened messages", function()
  it("differ wherever the whole ones do", function()
    local items, seen = {}, {}
    for _, first in ipairs({ "a", "b" }) do
      for _, second in ipairs({ "c", "d", "" }) do
        items[#items + 1] = { text = ("é"):rep(150) .. first .. ("-"):rep(500) .. second }
      end
    end
    for _, label in ipairs(excerpt.distinct(items, "text", 200)) do
      assert.is_nil(seen[label])
      assert.is_true(#label < 600)
      seen[label] = true
    end
  end)
end)

describe("dead jobs", function()
  local lab = Lab.each(before_each, after_each)

  local function bury(count)
    assert(lab.q:enqueue_many(Lab.numbered(count, { attempts = 1, dedup = 0 })))
    lab:drain(function(args)
      return nil, (args.n % 3 == 0 and "no answer for order " or "refused order ") .. args.n
    end)
  end

  it("are grouped over pages and partitions, and one group is retried", function()
    assert(lab.q:configure({ partitions = 2 }))
    bury(900)
    local groups = assert(errors.groups(lab.q))
    assert.same({ 2, 600, 300 }, { #groups, groups[1].count, groups[2].count })
    assert.equal(lab.q:get(groups[1].id).error, groups[1].error)
    assert.equal(300, errors.change(lab.q, "retry", { cause = groups[2].cause }).changed)
    assert.equal(0, lab.q:retry_dead({ error = groups[1].pattern }))
    assert.equal(1, lab.q:retry_dead({ error = "refused order 1" }))
  end)

  it("that died at one time are each counted once", function()
    bury(600)
    for _, id in ipairs(lab:redis("ZRANGE", "jobq:{q}:dead", 100, 500)) do
      lab:redis("ZADD", "jobq:{q}:dead", ("%.0f"):format(math.floor(lab:now() / 1000) * 1e9), id)
    end
    assert.equal(600, errors.change(lab.q, "delete", {}).changed)
    assert.same({}, lab:keys("*dead*"))
  end)
end)
