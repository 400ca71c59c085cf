-- Shortening messages for a list.
local excerpt = {}

local EXCERPT_BYTES, LEAD_BYTES = 80, 30

--- Returns at most so many bytes from the start, and splits no character.
---@param bytes string
---@param most integer
---@return string
function excerpt.start(bytes, most)
  if #bytes <= most then
    return bytes
  end
  return (bytes:sub(1, most + 1):gsub("[\192-\255]?[\128-\191]?[\128-\191]?[\128-\191]$", "")):sub(1, most)
end

--- The same, with a mark if anything was cut off.
---@param bytes string
---@param most integer
---@return string
function excerpt.clip(bytes, most)
  return #bytes <= most and bytes or excerpt.start(bytes, most) .. "…"
end

--- Shortens a name in its middle, since names often differ only at their ends.
---@param bytes string
---@param most integer
---@return string
function excerpt.label(bytes, most)
  local half = math.floor(most / 2)
  return #bytes <= most and bytes or excerpt.clip(bytes, half) .. bytes:sub(-half):gsub("^[\128-\191]+", "")
end

---@param a string
---@param b string another one
---@return integer position of the first byte that differs
local function first_difference(a, b)
  local position = 1
  while a:byte(position) == b:byte(position) do
    position = position + 1
  end
  return position
end

--- Adds to each message's places those where it departs from the messages that come before it.
---@param sorted string[] different messages, in either direction
---@param least integer
---@param places table<string, integer[]>
local function add_departures(sorted, least, places)
  local path = {} -- ascending
  for i = 2, #sorted do
    local place = first_difference(sorted[i - 1], sorted[i])
    while path[1] and path[#path] >= place do
      path[#path] = nil
    end
    path[#path + 1] = place >= least and place or nil
    table.move(path, 1, #path, #places[sorted[i]] + 1, places[sorted[i]])
  end
end

--- Shortens messages so that different ones still look different. Each keeps its start, and an excerpt at every place
--- after that where it departs from another.
---@param items table[]
---@param field string that holds an item's message
---@param most integer bytes of the start
---@return string[] labels in the order of the items
function excerpt.distinct(items, field, most)
  local places, sorted, reversed, labels = {}, {}, {}, {}
  for _, item in ipairs(items) do
    local message = item[field] or ""
    sorted[#sorted + 1], places[message] = not places[message] and message or nil, {}
  end
  table.sort(sorted)
  for i, message in ipairs(sorted) do
    reversed[#sorted + 1 - i] = message
  end
  add_departures(sorted, most - 3, places) -- A cut can drop three bytes of a character.
  add_departures(reversed, most - 3, places)
  for i, item in ipairs(items) do
    local message, shown_to = item[field] or "", 0
    labels[i] = excerpt.clip(message, most)
    table.sort(places[message])
    for _, place in ipairs(#message > most and places[message] or {}) do
      if place > shown_to then
        local rest = message:sub(place - LEAD_BYTES):gsub("^[\128-\191]+", "")
        labels[i], shown_to = labels[i] .. " " .. excerpt.clip(rest, EXCERPT_BYTES), place + LEAD_BYTES
      end
    end
  end
  return labels
end

return excerpt
