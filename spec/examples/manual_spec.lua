-- The code blocks of the README and the tutorial run as they stand, and the manual's links lead somewhere.
local Lab = require("spec.support.lab")

describe("the manual", function()
  local lab = Lab.each(before_each, after_each, true)

  it("has a README whose programs run", function()
    lab:use(lab:start_server())
    local program = {}
    for block in Lab.read("README.md"):gmatch("```lua\n(.-)```") do
      program[#program + 1] = block:gsub("worker:run%(%)", "worker:run({ burst = true })")
    end
    local path = Lab.write(lab:path(".lua"), table.concat(program))
    local output, status = lab:shell(("JOBQ_URL=%s %s %s"):format(lab.server.url, Lab.LUA, path))
    assert.same({ "rendering for user 42\n", 0 }, { output, status })
  end)

  it("has a tutorial that prints what it says", function()
    local text, root = Lab.read("docs/tutorial.md"), lab:shell("pwd"):match("[^\n]+")
    for block, name in text:gmatch("```lua\n(%-%- (%S+).-)```") do
      Lab.write(lab.dir .. "/" .. name, block)
    end
    Lab.write(lab.dir .. "/jobq", ('#!/bin/sh\nexec %s %s/bin/jobq "$@"\n'):format(Lab.LUA, root))
    local script = {
      ("set -e; cd %s; chmod +x jobq; PATH=$PWD:$PATH"):format(lab.dir),
      [[trap 'kill $(cat *.pid) 2>/dev/null || true' EXIT]],
    }
    for block in text:gmatch("```sh\n(.-)```") do
      script[#script + 1] = block:gsub("lua5%.4", Lab.LUA)
    end
    local output, status = lab:shell(table.concat(script, "\n"))
    assert.equal(0, status, output)
    local position, claims = 1, 0
    for claim in text:gmatch("\n#> ([^\n]*)") do
      position, claims = select(2, output:find(claim, position, true)), claims + 1
      assert.is_truthy(position, claim .. " is not in its place in:\n" .. output)
    end
    assert.is_true(claims > 5)
  end)

  it("links only to files and headings that exist", function()
    local links = 0
    for page in lab:shell("ls README.md docs/*.md"):gmatch("%S+") do
      for file, anchor in Lab.read(page):gmatch("%]%(([%w_./-]*)#?([%w_-]*)%)") do
        local target = file == "" and page or page:match("^(.-)[^/]*$") .. file
        local found = assert(io.open(target), page .. " links to " .. target):close() and anchor == ""
        for heading in (found and "" or "\n" .. Lab.read(target)):gmatch("\n#+ ([^\n]*)") do
          found = found or heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-") == anchor
        end
        links = links + 1
        assert.is_true(found, ("%s links to %s#%s"):format(page, target, anchor))
      end
    end
    assert.is_true(links > 50)
  end)
end)
