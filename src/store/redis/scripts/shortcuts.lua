-- The commonest operations, on a lock with at most one holder and no waiters, at half the cost.
-- Each does just what the general one would, or else changes nothing and returns nothing. It
-- answers with the lock's record, from which reply.rs makes the reply.

local shortcuts = {}

-- How the record of a lock with one lease starts: arrays of 3, of 1 and of 20.
local ONE_LEASE, LEASE_FIELDS = '\147\145\220\0\20', 20

-- The lease, if it is the only one, in force, and without a reservation.
local function sole_lease(record, key)
  if not record or record:sub(1, #ONE_LEASE) ~= ONE_LEASE then
    return nil
  end
  local lease = { select(2, cmsgpack.unpack_limit(record, LEASE_FIELDS + 1, #ONE_LEASE)) }
  local reserved_until = lease[LEASE_FIELDS + 1]
  lease[LEASE_FIELDS + 1] = nil
  local in_force = now <= lease[EXPIRES_AT] and redis.pcall('HGET', key, 'leasehold:scope') == scope
  return in_force and reserved_until == 0 and lease
end

local sole_lock = { {}, 0, '' }

local function put_sole_lease(name, key, lease, is_new)
  sole_lock[1][1] = lease
  local record = pack_value(sole_lock)
  put_record(name, record, due_at(lease), is_new)
  expire_key(key, lease[EXPIRES_AT])
  return record
end

function shortcuts.Acquire(name, record, key, counter, _, _, _, fingerprint, min_hold_ms, _, _, ...)
  if record or fingerprint ~= '' or min_hold_ms > 0 or out_of_memory or create_counter
    or call('EXISTS', key, counter or key) > 0 then
    return nil
  end
  local lease = new_lease(next_token(0), ...)
  create_key(key)
  record_event(name, 'acquired', lease, now)
  return put_sole_lease(name, key, lease, true)
end

local RELEASED = { ended = 'released' }

function shortcuts.Release(name, record, key, _, op, fingerprint, api_key, _, owner, token)
  local lease = fingerprint == '' and sole_lease(record, key)
  if not lease or lease[REENTRIES][1] or lease[FOLLOWED] or lease[NODE] ~= node then
    return nil
  end
  local is_meant = owner == lease[OWNER] and token == 0
    or token == lease[TOKEN] and (owner == '' or owner == lease[OWNER])
  if is_meant and api_key == lease[API_KEY] then
    delete_key(key)
    append(removed_names, name)
    record_event(name, RELEASED, lease, now, '', '', op)
    return record
  end
end

function shortcuts.Tick(name, record, key, _, token, alive)
  local lease = sole_lease(record, key)
  if lease and lease[TOKEN] == token then
    local expired_at = tick_lease(lease, alive)
    return { put_sole_lease(name, key, lease, false), expired_at }
  end
end

-- For each operation so far, its shortcut's answer, or else 0.
local answers = {}

-- `alone` says that no other operation of the batch is on this lock.
local function try_shortcut(index, kind, alone, ...)
  local name, key = ARGV[2 + index], KEYS[keys_taken + 1]
  local counter = kind == 'Acquire' and with_redisson and KEYS[keys_taken + 2]
  local answer = alone and first_sent == 0 and shortcuts[kind] and queue_length(name) == 0
    and shortcuts[kind](name, records[index], key, counter, ...)
  if answer then
    keys_taken = keys_taken + (counter and 2 or 1)
  end
  answers[index] = answer or 0
  return answer
end

-- Each call makes the functions below anew, which costs more than several shortcuts.
local first_general = 1
while first_general <= op_count and try_shortcut(first_general, unpack_value(ARGV[2 + op_count + first_general])) do
  first_general = first_general + 1
end
if first_general > op_count then
  write()
  return { now_us, answers }
end
