-- Begins every script. Times are microseconds. Numbers travel packed, since Lua would print them as floats.
local call, pack, unpack, format = redis.call, struct.pack, struct.unpack, string.format
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local WINDOW, BUCKET = 1, 2
local ENTRY = '<BBdddd' -- kind, shadow, cost, size, amount, period
local LEVEL = '<ddddd' -- a bucket: at, used, credit, amount, period
local ADMISSION = '<dI4I4' -- an item of a window's list: at, and the running total before and after it
local WRAP = 2 ^ 32 -- of those totals
local FOREVER = 100 * 366 * 86400 * 1e6

local input = ARGV[1]
local now, grace, cursor = unpack('<dd', input)
if now == 0 then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

--- Returns the milliseconds to keep a key that matters for so long.
---@param lifetime number
---@return string
local function ttl(lifetime)
  return format('%d', (min(lifetime, FOREVER) + grace) / 1000)
end

--- Makes a key last at least so long, and writes nothing if it already does.
---@param key string
---@param lifetime number
local function keep(key, lifetime)
  if call('PTTL', key) * 1000 < lifetime then
    call('PEXPIRE', key, ttl(lifetime))
  end
end

--- Divides a*b+c by d. The remainder is exact, and so is any quotient that a double can hold.
---@param a number
---@param b number
---@param c number
---@param d number
---@return number quotient
---@return number remainder
local function divide(a, b, c, d)
  local total = a * b + c
  if total < 2 ^ 52 then
    local quotient = floor(total / d)
    return quotient, total - quotient * d
  end
  -- Long multiplication in base 2, with a kept as a multiple of d and a rest.
  local quotient, remainder, multiple, rest = floor(c / d), c % d, floor(a / d), a % d
  while b > 0 do
    if b % 2 == 1 then
      quotient, remainder = quotient + multiple, remainder + rest
      if remainder >= d then quotient, remainder = quotient + 1, remainder - d end
    end
    b, multiple, rest = floor(b / 2), multiple * 2, rest * 2
    if rest >= d then multiple, rest = multiple + 1, rest - d end
  end
  return quotient, remainder
end

--- Returns a bucket's level after some time. It lacks `used` tokens, less credit/period of one.
---@param used number
---@param credit number
---@param elapsed number
---@param amount number
---@param period number
---@return number used
---@return number credit
local function refill(used, credit, elapsed, amount, period)
  local tokens, rest = divide(elapsed, amount, credit, period)
  if tokens >= used then return 0, 0 end
  return used - tokens, rest
end

---@param key string
---@param at number
---@param used number
---@param credit number
---@param amount number
---@param period number
local function storeBucket(key, at, used, credit, amount, period)
  call('SET', key, pack(LEVEL, at, used, credit, amount, period), 'PX', ttl(ceil(used * period / amount)))
end

---@param key string
---@param holder string
---@param lease number
local function holdSlot(key, holder, lease)
  call('ZREMRANGEBYSCORE', key, '-inf', format('%d', now))
  call('ZADD', key, format('%d', now + lease), holder)
  keep(key, lease)
end
