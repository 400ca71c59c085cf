-- The letters that clients and scripts exchange.
return {
  -- What an enqueue did with a job.
  STATUS = {
    queued = "q",
    duplicate = "d",
    replaced = "r",
    conflict = "c",
    full = "f",
    group_full = "g",
    wrong_type = "w",
  },
  -- What else an import can do with one: it was imported within the last day, or its record is past a limit.
  IMPORT_STATUS = { repeated = "i", outdated = "o", displaced = "p", unstaged = "s" },

  -- What is reported of a run, always in lower case. src/worker/claims.h has those that the core writes.
  OUTCOME = {
    done = "d",
    done_with_record = "k",
    done_with_ties = "r", -- It leaves no record, and has checkpoints, a parent or tags.
    suspended = "w", -- It has to wait. The note starts with a letter of WAIT.
    failed = "f",
    fatal = "x",
    failed_together = "g", -- Its whole batch failed. If this is its last attempt, it runs alone once more.
    fatal_together = "h", -- Its whole batch was fatal, so it runs alone once more.
    later = "l",
    unhandled = "n", -- The worker has no handler for its name.
    throttled = "t",
    unstarted = "b",
    interrupted = "u", -- It outlasted the grace period, or was behind a failed job of its group in a batch.
    missing = "m", -- Its details are gone.
    abandoned = "a", -- It has failed by its timeout, and its handler has not let go.
    split = "v", -- Its whole batch failed, and its group is ordered. The note is the size of the next batch.
    deferred = "p", -- It is a suspect, and its worker has enough of those.
    crashed = "c", -- Its worker died. The note is for transitions/suspicion.lua.
  },

  -- What a suspended run waits at. The checkpoint's key follows, or the limiter's ticket.
  WAIT = { checkpoint = "c", limiter = "l" },

  -- What Redis made of an outcome.
  RESULT = {
    open = ".",
    cancelling = "?", -- It is still open, and has been cancelled.
    stale = "!", -- The worker's lease on it was lost.
    done = "D",
    retried = "R",
    dead = "X",
    postponed = "L",
    handed_back = "B",
    superseded = "S",
    cancelled = "C",
    lost = "M",
  },
}
