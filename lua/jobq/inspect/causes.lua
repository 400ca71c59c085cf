-- The cause of a job's failure: its name, and its message with the variable parts masked.
local core = require("jobq.core")

local causes = {}

local MASK, MARK = "<*>", "\1" -- MARK stands for the mask while neighbouring ones are joined
local UUID = ("%x"):rep(8) .. ("%-" .. ("%x"):rep(4)):rep(3) .. "%-" .. ("%x"):rep(12)
local LONG_HEX = "^" .. ("%x"):rep(8) .. "%x*$"

---@param run string of hex digits and colons
---@return string?
local function mask_ipv6(run)
  local address, colon = run:match("^(.*%x)(:?)$")
  if address and (address:find("::", 1, true) or select(2, address:gsub(":", "")) >= 5) then
    return MARK .. colon
  end
end

---@param word string
---@return string?
local function mask_word(word)
  if not word:find("%d") then
    return #word >= 8 and word:find(LONG_HEX) and MARK or nil
  end
  local noun = word:match("^(%a%l%l%l+)%d+$") -- as in "order42"
  return noun and noun:find("%X") and noun .. MARK or MARK
end

--- What is masked, in order: a text that the message must hold, a pattern and its replacement.
--- A quote after a letter is an apostrophe. Each pattern starts at a frontier, which keeps its time linear.
local RULES = {
  { '"', '\\"', "" },
  { '"', '"[^"]*"', MARK },
  { "'", "%f[%w']'[^']*'", MARK },
  { "'", MARK .. "%w+'", MARK },
  { "`", "`[^`]*`", MARK },
  { "://", "%f[%w]%w+://%S*[^%s.,:;)]", MARK },
  { "@", "%f[%w._%%+'\128-\255-][%w._%%+'\128-\255-]+@[%w.\128-\255-]*%w", MARK },
  { "-", UUID, MARK },
  { ":", "%f[%w:][%x:]+%f[^%w:]", mask_ipv6 },
  { "", "%w+", mask_word },
  { "-", "%f[%w\1-]%-" .. MARK, MARK },
}

---@param word string
---@return string?
local function mask_word_but_status(word)
  return not word:find("^[1-5]%d%d$") and mask_word(word) or nil
end

-- These leave what often tells one fault from another: quoted words, and numbers that may be a status.
local VARIANT_RULES = { RULES[6], RULES[7], RULES[8], RULES[9], { "", "%w+", mask_word_but_status }, RULES[11] }

--- Numbers, ids, addresses and quoted values become <*>. The place where Lua raised the error stays.
---@param message string
---@param rules? table[]
---@return string
function causes.mask(message, rules)
  local place = message:match("^%S+%.lua:%d+: ") or ""
  local rest = message:sub(#place + 1):gsub(MARK, "?")
  for _, rule in ipairs(rules or RULES) do
    if rest:find(rule[1], 1, true) then
      rest = rest:gsub(rule[2], rule[3])
    end
  end
  return place .. rest:gsub("\1[\1.,:/_+-]*\1", MARK):gsub(MARK, MASK)
end

--- What the jobs of one group have in common.
---@param job {name?: string, error?: string}
---@return string cause a digest
---@return string pattern
function causes.of(job)
  local name = job.name or ""
  local pattern = causes.mask(job.error or "")
  return core.sha1(#name .. ":" .. name .. pattern), pattern
end

--- What sets some jobs of one group apart.
---@param job {error?: string}
---@return string variant a digest
---@return string pattern
function causes.variant_of(job)
  local pattern = causes.mask(job.error or "", VARIANT_RULES)
  return core.sha1(pattern), pattern
end

return causes
