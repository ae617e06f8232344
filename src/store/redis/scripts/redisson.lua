-- What Redisson's clients may have written: a lock's key, and its token counter.

local JAVA_OWNER = '^(%x%x%x%x%x%x%x%x%-%x%x%x%x%-%x%x%x%x%-%x%x%x%x%-%x%x%x%x%x%x%x%x%x%x%x%x:%-?%d+)(.*)$'
-- A larger hash is taken for data without being read.
local MAX_FOREIGN_FIELDS = 10000

-- The holders in a hash that this scope did not make, or nil if it is not a lock.
local function foreign_holders(key)
  if call('HLEN', key) > MAX_FOREIGN_FIELDS then
    return nil
  end
  local fields, ttl, holders = call('HGETALL', key), call('PTTL', key), {}
  local mode = call('HGET', key, 'mode')
  for i = 1, #fields, 2 do
    local owner, suffix = fields[i]:match(JAVA_OWNER)
    if fields[i] == 'leasehold:scope' then
      return { { '', 1, false, max(ttl, 0) } }
    elseif owner and (suffix == '' or suffix == ':write') and fields[i + 1]:match('^%d%d?%d?%d?%d?%d?%d?$') then
      append(holders, { owner, tonumber(fields[i + 1]), mode ~= false and suffix == '', ttl })
    elseif fields[i] ~= 'mode' or (mode ~= 'read' and mode ~= 'write') then
      return nil
    end
  end
  -- Redisson leaves no lock without a holder or a time to live.
  return #holders > 0 and ttl >= 0 and holders or nil
end

-- 'ours', 'absent', 'data', or 'foreign' with the holders.
local function read_key(key, recorded)
  if key_ends[key] then
    return recorded and 'ours' or 'absent'
  elseif not recorded and call('EXISTS', key) == 0 then
    return 'absent'
  end
  local mark = redis.pcall('HGET', key, 'leasehold:scope')
  if type(mark) == 'table' then
    return 'data'
  elseif recorded and mark == scope then
    return 'ours'
  elseif call('EXISTS', key) == 0 then
    return 'absent'
  end
  -- This includes a key of ours whose record is lost: its holder may live until it expires.
  local holders = foreign_holders(key)
  return holders and 'foreign' or 'data', holders
end

-- A token above RFencedLock's counter, which is moved up to it. Nil if that key is not a counter.
local function token_above(counter)
  local value = counter and redis.pcall('GET', counter)
  if value and not (type(value) == 'string' and value:match('^%d+$') and tonumber(value) < 2 ^ 52) then
    return nil
  end
  local token = next_token(tonumber(value) or 0)
  if value or (counter and create_counter) then
    call('SET', counter, digits(token), 'KEEPTTL')
  end
  return token
end
