-- The leanest bucket that Lua allows: one string holding the microsecond at which it is full again.
-- Arguments and reply as in bucket.lua.
local period, cost = ARGV[2] * 1000, tonumber(ARGV[3] or 1)
local step = period / ARGV[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local ahead = math.max(0, (redis.call('GET', KEYS[1]) or now) - now)
local after = ahead + cost * step
if after > period then
  return {0, (period - ahead) / step, math.ceil((after - period) / 1000)}
end

redis.call('SET', KEYS[1], string.format('%d', now + after), 'PX', ARGV[2])
return {1, (period - after) / step, 0}
