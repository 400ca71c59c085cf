-- What the command prints. All text passes through `output.safe` or the JSON encoder on its way to the terminal.
local exit = require("jobq.cli.exit")
local json = require("jobq.util.json")
local unsafe = require("jobq.util.unsafe")

local output = {}

local NAMED = { ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }
local CHARACTER = "[^\128-\191][\128-\191]*"

---@param bytes string
---@return string
local function escape(bytes)
  return NAMED[bytes] or ("\\x%02x"):rep(#bytes):format(bytes:byte(1, -1))
end

--- Spells out controls, the characters that reorder or break a line, and bytes that are not UTF-8.
---@param text string
---@return string
function output.safe(text)
  return unsafe.replace(text, escape)
end

---@param text string
---@return integer
local function width(text)
  return select(2, text:gsub(CHARACTER, ""))
end

--- Safe text of at most `most` characters.
---@param text string
---@param most integer
---@return string
function output.clip(text, most)
  local safe = output.safe(text:sub(1, most * 4 + 4))
  local starts = {}
  for position in safe:gmatch("()[^\128-\191]") do
    starts[#starts + 1] = position
  end
  return starts[most + 1] and safe:sub(1, starts[most - 2] - 1) .. "..." or safe
end

--- Writes text that is safe already. A full disk must not pass for success.
---@param text string
function output.write(text)
  local written, problem = io.stdout:write(text)
  if written then
    written, problem = io.stdout:flush()
  end
  if not written then
    exit.fail("cannot write the output: %s", problem)
  end
end

---@param format string
---@param ... any
function output.line(format, ...)
  output.write(output.safe(format:format(...)) .. "\n")
end

--- A remark on standard error.
---@param format string
---@param ... any
function output.note(format, ...)
  io.stderr:write("jobq: " .. output.safe(format:format(...)) .. "\n")
end

---@param value any
function output.json(value)
  output.write(json.encode(value) .. "\n")
end

--- Prints `value` under --json, and otherwise the line.
---@param args table
---@param value any
---@param format string
---@param ... any
function output.result(args, value, format, ...)
  if args.json then
    return output.json(value)
  end
  output.line(format, ...)
end

---@param command any
function output.describe(command)
  command:flag("--json", "Print JSON.")
end

--- Columns under headings. A heading that starts with ">" aligns its column to the right.
---@param headings string[]
---@param rows (string|number)[][]
---@return string
function output.table(headings, rows)
  local lines = {}
  for column, heading in ipairs(headings) do
    local right, title = heading:match("^(>?)(.*)$")
    local cells = { title }
    local widest = #title
    for i, row in ipairs(rows) do
      local cell = row[column]
      cells[i + 1] = type(cell) == "string" and output.safe(cell) or ("%.0f"):format(cell)
      widest = math.max(widest, width(cells[i + 1]))
    end
    for i, cell in ipairs(cells) do
      local padding = (" "):rep(widest - width(cell))
      if right == ">" then
        cell = padding .. cell
      elseif headings[column + 1] then
        cell = cell .. padding
      end
      lines[i] = column > 1 and lines[i] .. "  " .. cell or cell
    end
  end
  return table.concat(lines, "\n") .. "\n"
end

--- Prints a table as one of the fields of jobq show.
---@param label string
---@param headings string[]
---@param rows (string|number)[][]
function output.labelled_table(label, headings, rows)
  for line in output.table(headings, rows):gmatch("[^\n]+") do
    output.write(("%-12s %s\n"):format(label, (line:gsub(" +$", ""))))
    label = ""
  end
end

--- Prints `value` under --json, and otherwise the table, or the remark if it has no rows.
---@param args table
---@param value any
---@param headings string[]
---@param rows (string|number)[][]
---@param if_none string
---@param status? integer of the reads: after a failure there may be some, so the remark is left out
function output.listing(args, value, headings, rows, if_none, status)
  if args.json then
    return output.json(value)
  elseif rows[1] then
    output.write(output.table(headings, rows))
  elseif status ~= exit.FAILURE then
    output.write(output.safe(if_none) .. "\n")
  end
end

---@param seconds number
---@return string
function output.duration(seconds)
  local whole = math.floor(seconds)
  if seconds < 60 then
    return ("%.1fs"):format(seconds)
  elseif seconds < 3600 then
    return ("%dm%02ds"):format(math.floor(whole / 60), whole % 60)
  elseif seconds < 86400 then
    return ("%dh%02dm"):format(math.floor(whole / 3600), math.floor(whole / 60) % 60)
  end
  return ("%dd%02dh"):format(math.floor(whole / 86400), math.floor(whole / 3600) % 24)
end

---@param unix? number
---@return string
function output.time(unix)
  return unix and tostring(os.date("!%Y-%m-%dT%H:%M:%SZ", math.floor(unix))) or "-"
end

---@param count number
---@param noun string
---@return string
function output.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

return output
