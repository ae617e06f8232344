-- Writing a lock's own key, which is what Redisson's clients see.

local function create_key(key)
  call('HSET', key, 'mode', 'write', 'leasehold:scope', scope)
end

local function expire_key(key, at)
  -- Redis deletes a key at once if this is not in its future, and its clock has moved on.
  call('PEXPIREAT', key, digits(max(at, now + 100)))
end

local function delete_key(key)
  call('DEL', key)
  if not with_redisson then
    return
  end
  local tagged = key:find('{', 1, true) and key or '{' .. key .. '}'
  local releases = 'redisson_lock__channel:' .. tagged
  -- A user without the right to these channels still has working locks.
  redis.pcall('PUBLISH', releases, '0')
  redis.pcall('PUBLISH', 'redisson_rwlock:' .. tagged, '1')
  -- RFairLock's waiters each listen on a channel of their own, and only the first may be granted.
  -- Only the empty prefix pays for this look.
  local first = scope == 'prefix=' and redis.pcall('LRANGE', 'redisson_lock_queue:' .. tagged, '0', '0')[1]
  if first then
    redis.pcall('PUBLISH', releases .. ':' .. first, '0')
  end
end
