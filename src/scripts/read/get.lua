-- ARGV: shape, id. Returns the record of the id's newest copy, or nil.
local q = require("lib.queue")
local records = require("lib.records")

q.open()
require("lib.ending").prune_dead()
local job, state = records.newest(ARGV[2])
return job and state and records.of(job, state) or false
