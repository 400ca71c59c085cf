local RANK_DIGITS = 16

--- Returns the id in a member of `ranked`, which starts with the job's rank.
---@param member string
---@return string
return function(member)
  return member:sub(RANK_DIGITS + 1)
end
