-- Turns modules into numbered definitions, one for each function and constant at a module's top level.
--
-- Redis runs a script's whole text at every call, so a call should build only what it uses. The table `D` holds the
-- definitions, and builds each when it is first read. A library's last, so there a function keeps those that it uses in
-- locals, which are faster. src/core.c chooses between the two by what it puts in place of three marks:
--
--   marked      script       library
--   D\1 7 \2    D[7]         D_7
--   \3 line     a comment    code
local read_statements = dofile("tools/statements.lua")

--- What a name at a module's top level stands for. It has a `literal` or a `number`.
---@class tools.Symbol
---@field literal? string a number or a string, which is written in place of the name
---@field number? integer of its definition
---@field fields table<string, tools.Symbol> those that are assigned to it after its declaration
---@field field_names string[] theirs, in order
---@field constants table<string, tools.Symbol> the literals in its constructor
---@field whole? integer the definition of the table with those fields
---@field is_method? boolean it is reached only through its class

---@class tools.Linker
---@field definitions string[] code that sets D[number] and returns it
---@field modules table<string, tools.Symbol> what each returns, by its path
---@field pending function[] each writes the code of a definition
---@field wholes tools.Symbol[] the tables that are used as a whole
local Linker = {}
Linker.__index = Linker

---@return tools.Linker
function Linker.new()
  return setmetatable({ definitions = {}, modules = {}, pending = {}, wholes = {} }, Linker)
end

---@param symbol table
---@return tools.Symbol
local function new_symbol(symbol)
  symbol.fields = {}
  symbol.field_names = {}
  symbol.constants = {}
  return symbol
end

---@param name string a module's, in quotes
---@return string
local function path_of(name)
  name = name:sub(2, -2)
  return (name:find("^jobq%.") and "lua/" or "src/scripts/") .. name:gsub("%.", "/") .. ".lua"
end

---@param tokens tools.Token[]
---@param first integer
---@return tools.Token[]
local function tail(tokens, first)
  return { (table.unpack or unpack)(tokens, first) }
end

--- Splits a list of expressions at its commas.
---@param tokens tools.Token[]
---@return tools.Token[][]
local function split(tokens)
  local parts, depth = { {} }, 0
  for _, token in ipairs(tokens) do
    depth = depth + (token.text:find("^[({]$") and 1 or token.text:find("^[)}]$") and -1 or 0)
    if token.text == "," and depth == 0 then
      parts[#parts + 1] = {}
    else
      table.insert(parts[#parts], token)
    end
  end
  return parts
end

---@param tokens tools.Token[] an expression
---@return tools.Symbol?
local function as_literal(tokens)
  if tokens[1] and not tokens[2] and tokens[1].text:find("^[%d\"']") then
    return new_symbol({ literal = "(" .. tokens[1].text .. ")" })
  end
end

--- Returns the symbol of a definition. If that is a table, its literal fields need no lookup.
---@param number integer
---@param tokens tools.Token[]
---@return tools.Symbol
local function symbol_of(number, tokens)
  local symbol = new_symbol({ number = number })
  if tokens[1].text == "{" then
    local inside = tail(tokens, 2)
    table.remove(inside)
    for _, field in ipairs(split(inside)) do
      if field[2] and field[2].text == "=" then
        symbol.constants[field[1].text] = as_literal(tail(field, 3))
      end
    end
  end
  return symbol
end

---@return integer
function Linker:reserve()
  table.insert(self.definitions, "")
  return #self.definitions
end

--- Returns the number of a symbol's value. A table gets its fields only if it is used as a whole.
---@param symbol tools.Symbol
---@return integer
function Linker:number_of(symbol)
  if not symbol.field_names[1] then
    return symbol.number
  elseif not symbol.whole then
    symbol.whole = self:reserve()
    table.insert(self.wholes, symbol)
  end
  return symbol.whole
end

--- Writes the definition of a table with all its fields. Methods are built in place, which is cheaper.
---@param symbol tools.Symbol
function Linker:write_whole(symbol)
  local lines = { ("local whole = D[%d]\nD[%d] = whole"):format(symbol.number, symbol.whole) }
  for _, name in ipairs(symbol.field_names) do
    local field = symbol.fields[name]
    if field.is_method then
      local code = self.definitions[field.number]:gsub("D%[%d+%] = f\n", ""):gsub("return f$", "")
      lines[#lines + 1] = ("do\n%swhole.%s = f\nend"):format(code, name)
      self.definitions[field.number] = ""
    else
      lines[#lines + 1] = ("whole.%s = %s"):format(name, field.literal or ("D[%d]"):format(field.number))
    end
  end
  self.definitions[symbol.whole] = table.concat(lines, "\n") .. "\nreturn whole"
end

--- Finds the symbol that starts at a token, if one does. Returns it and its last token.
---@param tokens tools.Token[]
---@param at integer
---@param scope table<string, tools.Symbol>
---@return tools.Symbol?
---@return integer last
function Linker:symbol_at(tokens, at, scope)
  local function text(position)
    return tokens[position] and tokens[position].text
  end
  local symbol = scope[text(at)]
  if not tokens[at].is_name or text(at - 1) == "." or text(at - 1) == ":" or text(at + 1) == "=" then
    return nil, at
  elseif text(at) == "require" then
    symbol = self:add(path_of(text(at + 2)))
    at = at + 3
  end
  if symbol and text(at + 1) == "." and symbol.constants[text(at + 2)] then
    return symbol.constants[text(at + 2)], at + 2
  elseif symbol and text(at + 1) == "." and symbol.field_names[1] then
    local field = symbol.fields[text(at + 2)]
    if field then
      return field, at + 2
    end
    return new_symbol({ number = symbol.number }), at -- The table's constructor has this field.
  end
  return symbol, at
end

--- Writes tokens, with a reference in place of each symbol.
---@param tokens tools.Token[]
---@param scope table<string, tools.Symbol>
---@param refer fun(number: integer): string
---@return string
function Linker:write(tokens, scope, refer)
  local parts, at = {}, 1
  while tokens[at] do
    local symbol, last = self:symbol_at(tokens, at, scope)
    local text = symbol and (symbol.literal or refer(self:number_of(symbol))) or tokens[at].text
    parts[#parts + 1] = tokens[at].space .. text
    at = last + 1
  end
  return table.concat(parts)
end

---@param number integer
---@param tokens tools.Token[] from its parameters on
---@param scope table<string, tools.Symbol>
function Linker:write_function(number, tokens, scope)
  local locals, values, is_listed = {}, {}, {}
  local body = self:write(tokens, scope, function(used)
    if not is_listed[used] then
      is_listed[used] = true
      table.insert(locals, "D_" .. used)
      table.insert(values, ("D[%d]"):format(used))
    end
    return ("D\1%d\2"):format(used)
  end)
  local code = ("local f = function%s\nD[%d] = f\n"):format(body, number)
  if locals[1] then
    local names = table.concat(locals, ", ")
    code = ("\3local %s\n%s\3%s = %s\n"):format(names, code, names, table.concat(values, ", "))
  end
  self.definitions[number] = code .. "return f"
end

---@param tokens tools.Token[] an expression
---@param scope table<string, tools.Symbol>
---@param is_function? boolean the tokens are a function's, from its parameters on
---@return tools.Symbol
---@return table<string, tools.Symbol>? visible the names that a new definition can see
function Linker:define(tokens, scope, is_function)
  local aliased, last = self:symbol_at(tokens, 1, scope)
  local known = as_literal(tokens) or not tokens[last + 1] and aliased
  if known then
    return known
  end
  local number, visible = self:reserve(), {}
  for name, symbol in pairs(scope) do
    visible[name] = symbol
  end
  table.insert(self.pending, function() -- By then, every table has all its fields.
    if is_function then
      return self:write_function(number, tokens, visible)
    end
    local value = self:write(tokens, visible, function(used)
      return ("D[%d]"):format(used)
    end)
    self.definitions[number] = ("local value =%s\nD[%d] = value\nreturn value"):format(value, number)
  end)
  return symbol_of(number, tokens), visible
end

--- Takes in `local NAMES = VALUES`.
---@param tokens tools.Token[]
---@param scope table<string, tools.Symbol>
function Linker:add_locals(tokens, scope)
  local names, at = {}, 0
  repeat
    at = at + 2
    names[#names + 1] = tokens[at].text
  until tokens[at + 1].text == "="
  local values = split(tail(tokens, at + 2))
  assert(#values == #names, "each name needs a value of its own: " .. names[1])
  for i, name in ipairs(names) do
    scope[name] = self:define(values[i], scope)
  end
end

--- Takes in `TABLE.NAME = VALUE`, `function TABLE.NAME` or `function TABLE:NAME`.
---@param tokens tools.Token[]
---@param scope table<string, tools.Symbol>
function Linker:add_field(tokens, scope)
  local is_function = tokens[1].text == "function"
  local at = is_function and 2 or 1
  local owner, name, value = scope[tokens[at].text], tokens[at + 2].text, tail(tokens, 5)
  assert(owner and tokens[at + 1].text:find("^[.:]$"), "this statement cannot be linked: " .. tokens[at].text)
  if tokens[at + 1].text == ":" then
    table.insert(value, 2, { text = value[2].text == ")" and "self" or "self, ", space = "" })
  end
  table.insert(owner.field_names, name)
  if scope[value[1].text] == owner and not value[2] then -- A class is its own `__index`.
    owner.fields[name] = new_symbol({ literal = "whole" })
  else
    owner.fields[name] = self:define(value, scope, is_function)
    owner.fields[name].is_method = tokens[at + 1].text == ":"
  end
end

--- Adds a module and those that it requires.
---@param path string
---@return tools.Symbol returned
function Linker:add(path)
  if not self.modules[path] then
    local file, scope = assert(io.open(path, "rb")), {}
    local statements = read_statements(file:read("*a"))
    file:close()
    for _, tokens in ipairs(statements) do
      if tokens[1].text == "return" then
        self.modules[path] = self:define(tail(tokens, 2), scope)
      elseif tokens[1].text ~= "local" then
        self:add_field(tokens, scope)
      elseif tokens[2].text == "function" then
        local symbol, visible = self:define(tail(tokens, 4), scope, true)
        scope[tokens[3].text] = symbol
        visible[tokens[3].text] = symbol -- It may call itself.
      else
        self:add_locals(tokens, scope)
      end
    end
  end
  return self.modules[path]
end

--- Returns code that builds the definition `number`, which it finds by a binary search.
---@return string
function Linker:finish()
  local done = 0
  while self.pending[done + 1] do
    done = done + 1
    self.pending[done]()
  end
  for _, symbol in ipairs(self.wholes) do
    self:write_whole(symbol)
  end
  local function choose(first, last)
    if first == last then
      return self.definitions[first] .. "\n"
    end
    local middle = math.floor((first + last) / 2)
    return ("if number <= %d then\n%selse\n%send\n"):format(middle, choose(first, middle), choose(middle + 1, last))
  end
  return choose(1, #self.definitions)
end

return Linker
