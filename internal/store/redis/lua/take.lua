-- Decides a batch of requests in turn. Each reads all its counters, then charges all or none.

--- Returns the first index in a window's list whose admission passes a test, or else the list's length.
---@param key string
---@param passes fun(at: number, before: number, after: number): boolean
---@return number
local function search(key, passes)
  local low, high, bounded = 0, 1, false -- the item at 0 is known to fail
  while not bounded or high - low > 1 do
    local probe = bounded and floor((low + high) / 2) or high
    local item = call('LINDEX', key, probe)
    if not item or passes(unpack(ADMISSION, item)) then
      high, bounded = probe, true
    elseif bounded then
      low = probe
    else
      low, high = probe, 2 * probe
    end
  end
  return high
end

--- Returns when a window's nth unit was admitted.
---@param key string
---@param since number the running total before the first unit
---@param unit number
---@param start number the instant up to which admissions have left the window
---@return number
local function timeOfUnit(key, since, unit, start)
  local function reaches(at, _, after) return at > start and (after - since) % WRAP >= unit end
  local index = reaches(unpack(ADMISSION, call('LINDEX', key, '0'))) and 0 or search(key, reaches)
  return (unpack(ADMISSION, call('LINDEX', key, index)))
end

---@class Entry
---@field key string
---@field kind number
---@field shadow number
---@field refused boolean
---@field cost number
---@field size number
---@field amount number
---@field period number
---@field at number
---@field used number
---@field extra number a window's time until more is left, or a bucket's credit
---@field wait number
---@field total number a window's running total
---@field kept number how much longer a window matters; for a bucket, 1 if its rule has changed

---@param e Entry
local function readWindow(e)
  local key, period = e.key, e.period
  local item = call('LINDEX', key, '-1')
  if not item then return end
  local newest, _, total = unpack(ADMISSION, item)
  e.at, e.total = max(now, newest), total
  local start = e.at - period
  if newest <= start then
    if e.cost > 0 then call('DEL', key) end
    return
  end
  local oldest, since = unpack(ADMISSION, call('LINDEX', key, '0'))
  if oldest <= start then
    local gone = search(key, function(at) return at > start end)
    oldest, since = unpack(ADMISSION, call('LINDEX', key, gone))
    if e.cost > 0 then call('LTRIM', key, gone, '-1') end
  end
  e.used, e.kept = (total - since) % WRAP, newest - start
  local over = e.used - e.size
  e.extra = (over <= 0 and oldest or timeOfUnit(key, since, min(e.used, over + 1), start)) - start
  if over + e.cost > 0 and e.cost > 0 and e.cost <= e.size then
    e.wait = (over + e.cost == 1 and oldest or timeOfUnit(key, since, over + e.cost, start)) - start
  end
end

-- Buckets are written when the batch ends, so one that its requests share is read and written once.
local unwritten = {}

---@param e Entry
---@param used number
local function setBucket(e, used)
  local level = unwritten[e.key]
  if level then
    level[1], level[2], level[3], level[4], level[5] = e.at, used, e.extra, e.amount, e.period
  else
    unwritten[e.key] = { e.at, used, e.extra, e.amount, e.period }
  end
end

---@param e Entry
local function readBucket(e)
  local level = unwritten[e.key]
  local at, used, credit, amount, period
  if level then
    at, used, credit, amount, period = level[1], level[2], level[3], level[4], level[5]
  else
    local state = call('GET', e.key)
    if not state then return end
    at, used, credit, amount, period = unpack(LEVEL, state)
  end
  e.at = max(now, at)
  e.used, e.extra = refill(used, credit, e.at - at, amount, period)
  if amount ~= e.amount or period ~= e.period then -- the time since counts at the faster rate
    e.extra, e.kept = divide(e.extra, e.period, 0, period), 1
    used, credit = refill(used, (divide(credit, e.period, 0, period)), e.at - at, e.amount, e.period)
    if used < e.used or used == e.used and credit > e.extra then e.used, e.extra = used, credit end
  end
end

---@param e Entry
---@param holder string
---@param lease number
local function charge(e, holder, lease)
  if e.kind == BUCKET then
    setBucket(e, e.used + e.cost)
  elseif e.kind == WINDOW then
    call('RPUSH', e.key, pack(ADMISSION, e.at, e.total, (e.total + e.cost) % WRAP))
    call('PEXPIRE', e.key, ttl(e.period))
    if e.used == 0 then e.extra = e.period end
  else
    holdSlot(e.key, holder, lease)
  end
  e.used = e.used + e.cost
end

local entries, replies, keysRead = {}, {}, 0
while cursor <= #input do
  local count, mayCharge, lease, holder
  count, mayCharge, lease, holder, cursor = unpack('<HBdBc0', input, cursor)
  local admit = mayCharge == 1
  for i = 1, count do
    local e = entries[i] or {}
    entries[i], e.key = e, KEYS[keysRead + i]
    e.kind, e.shadow, e.cost, e.size, e.amount, e.period, cursor = unpack(ENTRY, input, cursor)
    e.at, e.used, e.extra, e.wait, e.total, e.kept = now, 0, 0, 0, 0, 0
    if e.kind == BUCKET then
      readBucket(e)
    elseif e.kind == WINDOW then
      readWindow(e)
      if e.cost > e.size then e.wait = e.period end
    else
      e.used = call('ZCOUNT', e.key, format('(%d', now), '+inf')
    end
    e.refused = e.cost > 0 and e.used + e.cost > e.size
    if e.refused and e.shadow == 0 then admit = false end
  end
  for i = 1, count do
    local e = entries[i]
    if e.cost > 0 and admit and not e.refused then
      charge(e, holder, lease)
    elseif e.cost > 0 and e.kept > 0 then -- under a slower rule, the key must not expire by the old one
      if e.kind == BUCKET then
        setBucket(e, e.used)
      else
        keep(e.key, e.kept)
      end
    end
    replies[keysRead + i] = pack('<ddddd', e.refused and 1 or 0, e.used, e.extra, e.wait, e.at)
  end
  keysRead = keysRead + count
end
for key, level in pairs(unwritten) do
  storeBucket(key, level[1], level[2], level[3], level[4], level[5])
end
return table.concat(replies)
