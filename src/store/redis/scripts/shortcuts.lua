-- The commonest operations, on a lock with at most one holder, with less work. Each does just
-- what the general one would, or else changes nothing and gives no answer. None wakes a waiter.
-- The answer is a ticket or the lock's record, from which reply.rs makes the reply.

local shortcuts = {}

-- How the record of a lock with one lease starts: arrays of 3, of 1 and of 20.
local ONE_LEASE, LEASE_FIELDS = '\147\145\220\0\20', 20

-- The lease, if it is the only one, in force, and without a reservation.
local function sole_lease(name, key)
  local record = records[name]
  if not record or record:sub(1, #ONE_LEASE) ~= ONE_LEASE then
    return nil
  end
  local lease = { select(2, cmsgpack.unpack_limit(record, LEASE_FIELDS + 1, #ONE_LEASE)) }
  local reserved_until = lease[LEASE_FIELDS + 1]
  lease[LEASE_FIELDS + 1] = nil
  local has_key = key_ends[key] or redis.pcall('HGET', key, 'leasehold:scope') == scope
  return has_key and now <= lease[EXPIRES_AT] and reserved_until == 0 and lease
end

local sole_lock = { {}, 0, '' }

local function put_sole_lease(name, key, lease)
  set_key(key, lease[EXPIRES_AT], not records[name])
  sole_lock[1][1] = lease
  put_record(name, pack_value(sole_lock), due_at(lease))
  return records[name]
end

-- Whether it has no idempotency key, or a new one for which there is room.
local function is_first_try(op, fingerprint)
  return fingerprint == '' or not packed_memo(op) and memo_count() < max_memos
end

local function queue_behind_holder(name, key, op, fingerprint, request, owner, api_key, _, note, shared, limit)
  local lease = sole_lease(name, key)
  if lease and not lease[SHARED] and lease[OWNER] ~= owner and not call('HGET', PLACES, place_id(name, op)) then
    local ticket = next_token(0)
    write_place(name, {
      op = op, ticket = ticket, requests = { request }, fingerprint = fingerprint, key = api_key, owner = owner,
      shared = shared, max_holders = limit, note = note,
    })
    return pack_value(ticket)
  end
end

function shortcuts.Acquire(target, queue, ticket, op, fingerprint, min_hold_ms, _, _, ...)
  local name, key, is_shared = target.name, target.key, select(6, ...)
  if min_hold_ms > 0 or out_of_memory or create_counter or not is_first_try(op, fingerprint) then
    return nil
  elseif records[name] then
    return queue and ticket == 0 and target.waiting < max_waiters
      and queue_behind_holder(name, key, op, fingerprint, ...)
  end
  -- A reader, or a repeat under the same idempotency key, may have others to wake.
  local has_turn = target.waiting == 0
    or not is_shared and fingerprint == '' and first_members(name, 1)[1] == queue_member(name, op, ticket)
  -- Neither Redisson's lock nor its token counter may be there; a key that awaits deletion is ours.
  local keys_found = has_turn and call('EXISTS', key, unpack(KEYS, keys_taken + 2, keys_taken + target.keys))
  if keys_found ~= (key_ends[key] and not is_new_key[key] and 1 or 0) then
    return nil
  end
  if target.waiting > 0 then
    remove_place(name, { op = op, ticket = ticket })
  end
  local lease = new_lease(next_token(0), ...)
  record_event(name, 'acquired', lease, now)
  if fingerprint ~= '' then
    remember(op, fingerprint, { Granted = { lease[TOKEN], 1, { lease[OP] }, { 0, 0, 0, '' } } })
  end
  return put_sole_lease(name, key, lease)
end

local RELEASED = { ended = 'released' }

function shortcuts.Release(target, op, fingerprint, api_key, _, owner, token)
  -- With waiters, the next operation either takes the lock or is a general one, which wakes them.
  local lease = (target.waiting == 0 or target.next_is_same_lock) and sole_lease(target.name, target.key)
  if not lease or lease[REENTRIES][1] or lease[FOLLOWED] or lease[NODE] ~= node or lease[API_KEY] ~= api_key then
    return nil
  end
  local is_meant = token == lease[TOKEN] and (owner == '' or owner == lease[OWNER])
    or token == 0 and owner == lease[OWNER]
  if is_meant and is_first_try(op, fingerprint) then
    local record = records[target.name]
    set_key(target.key, 0, false)
    drop_record(target.name)
    record_event(target.name, RELEASED, lease, now, '', '', op)
    if fingerprint ~= '' then
      remember(op, fingerprint, { Released = { lease[OWNER], lease[TOKEN], 0 } })
    end
    return record
  end
end

-- The record is followed by the end that the renewal found.
function shortcuts.Tick(target, token, alive)
  local lease = target.waiting == 0 and sole_lease(target.name, target.key)
  if lease and lease[TOKEN] == token then
    local expired_at = tick_lease(lease, alive)
    return put_sole_lease(target.name, target.key, lease), pack_value(expired_at)
  end
end
