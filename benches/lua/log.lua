-- A sliding log in a sorted set. ARGV: limit, period in ms. Reply as in bucket.lua.
local limit, period = tonumber(ARGV[1]), tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
now = now - now % 1

-- See bucket.lua on the formatting of numbers.
local score, gone = now, now - period
if redis.REDIS_VERSION_NUM < 0x070200 then
  score, gone = string.format('%d', score), string.format('%d', gone)
end

redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', gone)
local usage = redis.call('ZCARD', KEYS[1])
if usage >= limit then
  local oldest = redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')
  return {0, 0, oldest[2] + period - now}
end

-- The usage keeps apart the members of two calls in one millisecond.
redis.call('ZADD', KEYS[1], score, string.format('%d:%d', now, usage))
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return {1, limit - usage - 1, 0}
