-- Previous, Next and a position: for a list that is at hand, and for one that Redis gives by opaque cursors.
local h = require("jobq.web.html").format
local http = require("jobq.web.http")
local parts = require("jobq.web.parts")
local text = require("jobq.util.text")

local pager = { SIZE = 25 }

local MAX_TRAIL_BYTES = 1000 -- encoded three times over, in a form's address, it still fits in nginx's request line

---@param query table
---@param place {skipped: integer, shown: integer, total?: integer, previous?: table, next?: table}
local function render(query, place)
  local function link(changes, label)
    return changes and parts.link(http.amend(query, changes), label) or false
  end
  local first = place.skipped > 0 and { skip = false, cursor = false, trail = false }
  local position = place.shown > 0
    and (first or place.next)
    and { text.count(place.skipped + 1), "–", text.count(place.skipped + place.shown) }
  if position and place.total and place.total >= place.skipped + place.shown then
    position = { position, " of ", text.count(place.total) }
  end
  local template = '<nav class="pager" id="pager"><span>%s %s</span><span class="note">%s</span><span>%s</span></nav>'
  return h(template, link(place.previous, "← Previous"), link(first, "First"), position, link(place.next, "Next →"))
end

--- The part of a list that the query asks for, and its pager.
---@param query table<string, string>
---@param items any[]
---@param size? integer
---@return any[] page
---@return any pager
function pager.slice(query, items, size)
  size = size or pager.SIZE
  local last_page = math.max(math.ceil(#items / size) - 1, 0) * size
  local skipped = math.min(http.whole(query.skip) or 0, last_page)
  local page = {}
  for i = 1, size do
    page[i] = items[skipped + i]
  end
  return page,
    render(query, {
      skipped = skipped,
      shown = #page,
      total = #items,
      previous = skipped > 0 and { skip = skipped > size and skipped - size } or nil,
      next = items[skipped + size + 1] and { skip = skipped + size },
    })
end

--- Reads a page, and looks ahead, so that the last page has no cursor.
---@param read fun(cursor?: string, limit: integer): any[]?, string?, string?
---@param cursor? string
---@return any[] items
---@return string? cursor
function pager.read(read, cursor)
  local items, following = http.must(read(cursor, pager.SIZE))
  if following and #items == pager.SIZE then
    local more, further = http.must(read(following, 1))
    following = (more[1] or further) and following
  end
  return items, following
end

--- A cursor leads only forwards, so the address carries a trail of the pages before: "SKIPPED:CURSOR,", nearest first.
---@param query table<string, string>
---@param page {shown: integer, total?: integer, cursor?: string} `cursor` is that of the next page
---@return any pager
function pager.follow(query, page)
  local skipped = query.cursor and http.whole(query.skip) or 0
  local trail = query.trail or ""
  local skip, cursor, older = trail:match("^(%d+):([^,]*),(.*)$")
  local previous = skip
    and {
      skip = cursor ~= "" and skip,
      cursor = cursor ~= "" and ngx.unescape_uri(cursor),
      trail = older ~= "" and older,
    }
  local longer = ("%.0f:%s,%s"):format(skipped, ngx.escape_uri(query.cursor or ""), trail)
  local kept = longer:sub(1, MAX_TRAIL_BYTES):match("^.*,") or false
  return render(query, {
    skipped = skipped,
    shown = page.shown,
    total = page.total,
    previous = previous,
    next = page.cursor and { skip = skipped + page.shown, cursor = page.cursor, trail = kept },
  })
end

return pager
