-- Draws the rates of bench/peers.lua as SVG: one panel of bars for each measure.
local figure = require("bench.measure").figure

local PANEL, LABEL, BAR, ROW = 300, 80, 145, 24

---@param names string[]
---@param panels {title: string, values: number[]}[]
---@return string
return function(names, panels)
  local width, height = PANEL * #panels, 44 + ROW * #names
  local parts = {
    ('<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">'):format(
      width,
      height
    ),
    '<rect width="100%" height="100%" fill="#fff"/>',
  }
  local function add(format, ...)
    parts[#parts + 1] = format:format(...)
  end
  for column, panel in ipairs(panels) do
    local x, most = (column - 1) * PANEL + 8, math.max(table.unpack(panel.values))
    add('<text x="%d" y="22" font-weight="bold">%s</text>', x, panel.title)
    for i, value in ipairs(panel.values) do
      local y, length = 12 + ROW * i, BAR * value / most
      add('<text x="%d" y="%d">%s</text>', x, y + 13, names[i])
      add(
        '<rect x="%d" y="%d" width="%.1f" height="17" fill="%s"/>',
        x + LABEL,
        y,
        length,
        i == 1 and "#2563eb" or "#a3adbd"
      )
      add('<text x="%.1f" y="%d">%s</text>', x + LABEL + length + 5, y + 13, figure(value))
    end
  end
  return table.concat(parts, "\n") .. "\n</svg>\n"
end
