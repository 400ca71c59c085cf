-- The rows of the matrix. A workload has 10,000 jobs unless it says otherwise.
local MIX = { {}, { priorities = 10 }, { delay = 0.05 }, { keep = 600 }, { fail_once = true }, { groups = 100 } }

-- Those with `only` run in that setting alone. A workload's own `concurrency` holds for both sides.
-- `floor` names the hand-written version in bench/floor/.
-- BullMQ takes a round trip for each failure, so rows with failures have `distant_jobs` when Redis is away.
return {
  { name = "default options", floor = "plain" },
  { name = "ten priorities", priorities = 10, floor = "priorities" },
  { name = "all delayed, then due", delay = 0.05, floor = "delayed" },
  { name = "`keep = 600`, with a result", keep = 600, floor = "keep" },
  { name = "each job fails once", fail_once = true, distant_jobs = 1000, floor = "fails" },
  { name = "`rate = {100000, 1}`", rate = 100000 },
  { name = "`concurrency = 100` on the queue", limit = 100, floor = "plain" },
  { name = "100 groups (BullMQ without)", groups = 100, floor = "groups" },
  { name = "mixed options in each batch", mix = MIX, distant_jobs = 3000 },
  { name = "6 ms handlers, enqueued one by one", jobs = 500, compute = 0.006, singly = true, floor = "plain" },
  { name = "1,000 at once, waiting 20 ms", jobs = 50000, wait = 0.02, concurrency = 1000, only = "1@0" },
  { name = "100 parents of 100 children", jobs = 100, children = 100, only = "1@0", floor = "children" },
  { name = "100 ordered groups", groups = 100, ordered = true, peer = "GroupMQ", only = "1@0", floor = "ordered" },
  { name = "100,000 ordered groups", jobs = 100000, groups = 100000, ordered = true, peer = "GroupMQ", only = "1@0" },
}
