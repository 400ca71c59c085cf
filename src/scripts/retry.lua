-- ARGV: shape, token, the receipt's life, id. Returns "ok", "not_found" or "conflict".
return require("shared.once")(function()
  require("shared.ending").prune_dead()
  return require("shared.revive")(ARGV[4])
end)
