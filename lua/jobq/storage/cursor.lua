-- The cursor that a caller gets with a page: "PART:POSITION". The part is a partition, or an await for a job's
-- children. The position is the script's own, and is empty at the start of a part.
local cursor = {}

local MAX_BYTES = 8192

--- Which cursors one method returns.
---@class jobq.CursorForm
---@field method string
---@field first_part integer
---@field last_part integer
---@field position string a pattern

---@alias jobq.Place {part: integer, position: string}

---@param part integer
---@param position string|integer
---@return string
function cursor.write(part, position)
  return ("%d:%s"):format(part, position)
end

--- Scripts trust a position, so one that is malformed must not reach them.
---@param text? string nil for the first page
---@param form jobq.CursorForm
---@return jobq.Place? place
---@return string? message
---@return string? code
function cursor.read(text, form)
  if not text then
    return { part = form.first_part, position = "" }
  end
  local digits, position = text:match("^(%d+):(.*)$")
  local part = #text <= MAX_BYTES and tonumber(digits)
  local is_in_range = part and part >= form.first_part and part <= form.last_part
  if not is_in_range or position ~= "" and not position:find(form.position) then
    return nil, ("the cursor is not one that %s returned"):format(form.method), "invalid"
  end
  return { part = part, position = position }
end

return cursor
