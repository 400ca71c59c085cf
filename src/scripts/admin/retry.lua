-- ARGV: shape, token, the receipt's life, id. Returns "ok", "not_found" or "conflict".
return require("lib.once")(function()
  require("lib.ending").prune_dead()
  return require("lib.revive")(ARGV[4])
end)
