-- A token bucket in a hash. ARGV: limit, period in ms, cost. Answers allowed, remaining, wait.
local limit, period, cost = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3] or 1)
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
now = now - now % 1

-- The level counts tokens times the period, which keeps it whole.
local level = limit * period
local stored = redis.call('HMGET', KEYS[1], 'level', 'at')
if stored[1] then
  level = math.min(level, stored[1] + (now - stored[2]) * limit)
end
local left = level - cost * period
if left < 0 then
  return {0, level / period, math.ceil(-left / limit)}
end

-- Redis 7.0 formats a number more slowly than Lua does, and later servers more quickly.
if redis.REDIS_VERSION_NUM < 0x070200 then
  redis.call('HSET', KEYS[1], 'level', string.format('%d', left), 'at', string.format('%d', now))
else
  redis.call('HSET', KEYS[1], 'level', left, 'at', now)
end
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return {1, left / period, 0}
