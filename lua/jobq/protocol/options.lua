-- The options in a job's header. The scripts read this table, and tools/embed_options.lua writes it out for the C core.
-- A header leaves out an option that has its default, so the defaults are part of the stored format.
return {
  --- The options that a caller gives, by letter.
  GIVEN = {
    a = "attempts",
    b = "backoff",
    c = "backoff_max",
    d = "dedup",
    e = "expires",
    k = "keep",
    m = "debounce_max",
    n = "debounce",
    p = "priority",
    r = "replace",
    s = "at",
    t = "timeout",
    u = "unique_until",
    w = "delay",
    x = "deadline",
  },

  --- What else a header notes, by letter. `pause` stands once for each pause of a list as `backoff`. `in_turn`
  --- says that a job with a group was given no `id`, `dedup` or `debounce`.
  NOTED = { g = "grouped", j = "tagged", l = "pause", o = "in_turn", q = "stamp", z = "kib" },

  --- Times are in milliseconds. An option that is not here is off by default.
  DEFAULTS = { attempts = 3, backoff = 1000, dedup = 10000, keep = 0, priority = 0, timeout = 1800000 },

  --- The value of an endless `dedup` or `timeout`.
  FOREVER = -1,
}
