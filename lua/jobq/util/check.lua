-- Checks of what callers pass. Misuse raises at the caller's line, and names the option.
local check = {}

local LIBRARY = debug.getinfo(1, "S").source:match("^(.*jobq)[/\\]util[/\\]check%.lua$") or "\0"

---@param source string
---@return boolean
local function is_ours(source)
  return source == LIBRARY .. ".lua" or source:sub(1, #LIBRARY + 1) == LIBRARY .. "/"
end

---@param format string
---@param ... any
function check.misuse(format, ...)
  local level, frame = 2, debug.getinfo(2, "S")
  while frame and is_ours(frame.source) do
    level = level + 1
    frame = debug.getinfo(level, "S")
  end
  error("jobq: " .. format:format(...), level)
end

--- What a value has to be, in words and as a test.
---@alias jobq.Rule {[1]: string, [2]: fun(value: any): any}

---@param expected string
---@param test fun(value: any): any
---@return jobq.Rule
function check.rule(expected, test)
  return { expected, test }
end

---@param name string
---@return jobq.Rule
local function of_type(name)
  return check.rule("a " .. name, function(value)
    return type(value) == name
  end)
end

check.string, check.boolean = of_type("string"), of_type("boolean")
check.table, check.callback = of_type("table"), of_type("function")
check.anything = check.rule("", function()
  return true
end)

---@param pattern string
---@param expected string
---@return jobq.Rule
function check.matching(pattern, expected)
  return check.rule(expected, function(value)
    return type(value) == "string" and value:find(pattern)
  end)
end

check.name = check.rule("1 to 512 letters, digits or characters of _.:-", function(value)
  return type(value) == "string" and #value <= 512 and value:find("^[A-Za-z0-9_.:-]+$")
end)

---@param least number
---@param most? number
---@return jobq.Rule
function check.seconds(least, most)
  most = most or 1e9
  return check.rule(("a number of seconds from %g to %g"):format(least, most), function(value)
    return type(value) == "number" and value >= least and value <= most
  end)
end

---@param least integer
---@param most? integer
---@return jobq.Rule
function check.whole(least, most)
  most = most or 2147483647
  return check.rule(("a whole number from %d to %d"):format(least, most), function(value)
    return type(value) == "number" and value >= least and value <= most and value % 1 == 0
  end)
end

---@param ... string
---@return jobq.Rule
function check.one_of(...)
  local allowed = {}
  for _, word in ipairs({ ... }) do
    allowed[word] = true
  end
  return check.rule('one of "' .. table.concat({ ... }, '", "') .. '"', function(value)
    return allowed[value]
  end)
end

---@param rule jobq.Rule
---@return jobq.Rule
function check.or_false(rule)
  return check.rule(rule[1] .. ", or false", function(value)
    return value == false or rule[2](value)
  end)
end

---@param rule jobq.Rule
---@return jobq.Rule
function check.list_of(rule)
  return check.rule("a list of one or more, each " .. rule[1], function(list)
    local count = 0
    for _ in pairs(type(list) == "table" and list or {}) do
      count = count + 1
      if not rule[2](list[count]) then
        return false
      end
    end
    return count > 0
  end)
end

--- Messages never quote a string, which might be a password.
---@generic T
---@param value T
---@param rule jobq.Rule
---@param what string
---@return T
function check.value(value, rule, what)
  if not rule[2](value) then
    local got = type(value) == "number" and tostring(value) or type(value)
    check.misuse("%s must be %s%s", what, rule[1], got == "string" and "" or ", got " .. got)
  end
  return value
end

--- Returns a checked copy.
---@param given table?
---@param rules table<string, jobq.Rule>
---@param path? string goes before each option's name
---@return table
function check.options(given, rules, path)
  local copy = {}
  if given ~= nil then
    check.value(given, check.table, "the options")
  end
  for name, value in pairs(given or {}) do
    local option = ("option '%s%s'"):format(path or "", tostring(name))
    if not rules[name] then
      check.misuse("unknown %s", option)
    end
    copy[name] = check.value(value, rules[name], option)
  end
  return copy
end

--- Catches `q.enqueue(...)` where `q:enqueue(...)` was meant.
---@param self any
---@param class table
function check.self(self, class)
  if getmetatable(self) ~= class then
    check.misuse("call a method with a colon, as in object:method()")
  end
end

--- Gives a class methods that check their receiver.
---@param class table
---@param methods table<string, function>
function check.methods(class, methods)
  for name, method in pairs(methods) do
    class[name] = function(self, a, b, c)
      check.self(self, class)
      return method(self, a, b, c)
    end
  end
end

return check
