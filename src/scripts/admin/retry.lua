-- ARGV: schema, token, the receipt's life, id. Returns "ok", "not_found" or "conflict".
return require("lib.once")(function()
  require("lib.dead").prune()
  return require("lib.revive")(ARGV[4])
end)
