-- Writing a lock's own key, which is what Redisson's clients see. It is put off along with the
-- record, so that a script that fails leaves no key without one, and a hand-off wakes no client.

-- For the keys to be written: when each expires, or 0 to delete it; and whether Redis lacks it.
local key_ends, is_new_key = {}, {}

local function set_key(key, expires_at, is_absent)
  if is_absent and not key_ends[key] then
    is_new_key[key] = true
  end
  key_ends[key] = expires_at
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
  -- '1' wakes all who are asleep, and '0' one who may only be about to sleep.
  local rw_releases = 'redisson_rwlock:' .. tagged
  if redis.pcall('PUBLISH', rw_releases, '1') ~= 0 then
    redis.pcall('PUBLISH', rw_releases, '0')
  end
  -- RFairLock's waiters each listen on a channel of their own, and only the first may be granted.
  -- Only the empty prefix pays for this look.
  local first = scope == 'prefix=' and redis.pcall('LRANGE', 'redisson_lock_queue:' .. tagged, '0', '0')[1]
  if first then
    redis.pcall('PUBLISH', releases .. ':' .. first, '0')
  end
end

local function write_keys()
  for key, expires_at in next, key_ends do
    if expires_at > 0 then
      if is_new_key[key] then
        call('HSET', key, 'mode', 'write', 'leasehold:scope', scope)
      end
      -- Redis deletes a key at once if this is not in its future, and its clock has moved on.
      call('PEXPIREAT', key, digits(max(expires_at, now + 100)))
    elseif not is_new_key[key] then
      delete_key(key)
    end
  end
  key_ends, is_new_key = {}, {}
end
