-- The long mode of the generator: every pair of features, and random triples. See docs/development.md.
local Lab = require("spec.support.lab")
local arguments = require("spec.chaos.arguments")
local cases = require("spec.pairs.cases")

local USAGE = [[
usage: make pairs ARGS="[--seed N] [--triples N] [--from N] [--case N] [--with WORD]"
It plays every pair and 3000 triples, or those from one number on, or one case, or those with a feature of that name.
]]
local MAX_SHOWN = 20

local given =
  arguments(USAGE, { seed = "number", triples = "number", from = "number", case = "number", with = "string" })
local first, last = given.case or given.from or 1, given.case or cases.PAIRS + (given.triples or 3000)
local lab, played, failed = Lab.new(), 0, 0

io.stdout:setvbuf("line")
lab:use_clock()
for number = first, last do
  local is_wanted = not given.with or cases.has_feature(given.seed or 1, number, given.with)
  local report = is_wanted and select(2, cases.play(lab, given.seed or 1, number))
  played = played + (is_wanted and 1 or 0)
  failed = failed + (report and 1 or 0)
  if report and failed <= MAX_SHOWN then
    print(report)
  end
end
lab:close()
print(("%d cases, %d failed"):format(played, failed))
os.exit(failed == 0 and 0 or 1)
