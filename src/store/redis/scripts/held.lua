-- Operations on a lease that is held: renewing, releasing and breaking it.

-- The outcome that an operation had before; or else, second, the refusal of a misused key.
local function recall(op, fingerprint)
  local packed = packed_memo(op)
  if not packed then
    return nil
  end
  local memo = unpack_value(packed)
  if memo[1] ~= fingerprint then
    return nil, refuse('IdempotencyMismatch')
  end
  return memo[2]
end

-- An owner alone means the caller's own lease: under another key it is another holder.
local function lease_of(lock, key, admin, owner, token)
  local lease, index
  if token == 0 then
    lease, index = find_holder(lock, key, owner)
  else
    lease, index = find_lease(lock, TOKEN, token)
  end
  if not lease or (owner ~= '' and lease[OWNER] ~= owner) then
    return nil, refuse(lock.kind == 'data' and 'NotALock' or 'NotHolder')
  elseif not admin and lease[API_KEY] ~= key then
    return nil, refuse('Forbidden')
  end
  return lease, index
end

-- Follows a holder's change to its lease, perhaps with a new note.
local function amend(lock, lease, note)
  if note and note ~= lease[NOTE] then
    lease[NOTE] = note
    record_event(lock.name, 'updated', lease, now)
  end
  lock.changed = true
end

-- A stream on a lease that no watchdog extends would report the old end as a loss.
local function tell_streams(lock, lease)
  if lease[FOLLOWED] and lease[FIXED_MS] > 0 then
    tell(CHANGED, { lock.name, lease[TOKEN] }, true)
  end
end

function on_lock.Renew(lock, fixed_ms, note, streamed, ...)
  local lease, refusal = lease_of(lock, ...)
  if not lease then
    return refusal
  elseif fixed_ms > 0 and lease[FIXED_MS] == 0 then
    return refuse('NotFixed')
  end
  tell_streams(lock, lease)
  lease[SEEN_AT] = max(lease[SEEN_AT], now)
  lease[EXPIRES_AT] = max(lease[EXPIRES_AT], now + (fixed_ms > 0 and fixed_ms or lease[FIXED_MS]))
  lease[FOLLOWED], lease[CONFIRMED], lease[REENTERED_BY] = lease[FOLLOWED] or streamed, true, ''
  extend(lease)
  amend(lock, lease, note)
  return { Renewed = lease }
end

local releases_since_first_sent, history_is_short

-- A last release leaves no memo, to keep it cheap. Its rare repeat looks in the events instead.
local function earlier_release(op)
  if not releases_since_first_sent then
    releases_since_first_sent = {}
    local last, more, reached = -1, true, false
    while more and not reached do
      local events = call('LRANGE', EVENTS, digits(last - 499), digits(last))
      more, last = #events == 500, last - 500
      for _, packed in ipairs(events) do
        local _, kind, owner, token, at, _, _, _, release = unpack(unpack_value(packed))
        releases_since_first_sent[release] = { Released = { owner, token, 0 } }
        -- Only an acquire's or a release's time is that of its place in the list.
        reached = reached or (at < first_sent and (kind == 'acquired' or release ~= ''))
      end
    end
    history_is_short = not reached and call('LLEN', EVENTS) >= history_size
  end
  -- Running it again could release the owner's next lease, or deny a release that was made.
  return releases_since_first_sent[op] or (history_is_short and {
    Failed = "Redis's reply was lost, and history_size is too small to tell; the release may have taken effect",
  })
end

function on_lock.Release(lock, op, fingerprint, ...)
  local lease, index = lease_of(lock, ...)
  if fingerprint ~= '' or first_sent > 0 then
    local outcome, refusal = recall(op, fingerprint)
    -- A lease from before the first send that is still here was not ended by it.
    local may_have_ended = fingerprint == '' and not (lease and lease[ACQUIRED_AT] < first_sent)
    local earlier = outcome or refusal or (may_have_ended and earlier_release(op))
    if earlier then
      return earlier
    end
  end
  if not lease then
    return index
  -- Twice the limit, so that releases go on while acquires are shed.
  elseif fingerprint ~= '' and memo_count() >= 2 * max_memos then
    return over_limit('idempotency_keys')
  end
  local count = #lease[REENTRIES]
  local reply = { Released = { lease[OWNER], lease[TOKEN], count } }
  if not table.remove(lease[REENTRIES]) then
    end_lease(lock, index, 'released', '', '', op)
  end
  if count > 0 or fingerprint ~= '' then
    remember(op, fingerprint, reply)
  end
  lock.changed = true
  return reply
end

function on_lock.Break(lock, op, fingerprint, token, by, reason)
  local outcome, refusal = recall(op, fingerprint)
  if outcome or refusal then
    return outcome or refusal
  elseif lock.kind == 'data' then
    return refuse('NotALock')
  elseif token > 0 and not find_lease(lock, TOKEN, token) then
    return refuse('StaleToken')
  end
  local released = #lock.leases > 0 or lock.reserved_until > 0 or lock.foreign ~= nil
  local leases, foreign, index = {}, lock.foreign or {}, 1
  while lock.leases[index] do
    if token == 0 or lock.leases[index][TOKEN] == token then
      append(leases, end_lease(lock, index, 'broken', by, reason))
    else
      index = index + 1
    end
  end
  for _, holder in ipairs(foreign) do
    record_event(lock.name, { ended = 'broken' }, { [OWNER] = holder[1], [TOKEN] = 0, [NOTE] = '' }, now, by, reason)
  end
  if lock.foreign then
    delete_key(lock.key)
    lock.kind, lock.foreign = 'absent', nil
  end
  clear_reservation(lock)
  local reply = { Broken = { released, leases, foreign } }
  remember(op, fingerprint, reply)
  return reply
end

function on_lock.Inspect(lock, waiters)
  return lock.kind == 'data' and refuse('NotALock') or { State = view(lock, unsigned(waiters)) }
end

on_lock.Check = on_lock.Inspect

local function tick(lock, lease, alive)
  local expired_at = tick_lease(lease, alive)
  lock.changed = true
  return { lease, expired_at }
end

local CAUSES = { 'released', 'undone', 'expired', 'abandoned', 'not_renewed', 'broken', 'vanished' }

function on_lock.Tick(lock, token, alive)
  local lease = find_lease(lock, TOKEN, token)
  if lease then
    return { Ticked = tick(lock, lease, alive) }
  end
  call_with('ZADD', TOMBSTONES, new_tombstones)
  new_tombstones = {}
  for _, cause in ipairs(CAUSES) do
    if call('ZSCORE', TOMBSTONES, digits(token) .. cause) then
      return { Gone = cause }
    end
  end
  return 'Missing'
end

function on_lock.Adopt(lock)
  local adopted = {}
  for _, lease in ipairs(lock.leases) do
    if lease[OVERDUE_AT] <= now then
      -- Its node may only be slow, and must not take its release for a loss.
      lease[FOLLOWED], lease[NODE] = lease[FOLLOWED] or lease[NODE] ~= node, node
      append(adopted, tick(lock, lease, false))
    end
  end
  -- An index entry whose record was evicted would otherwise be due for ever.
  if not records[lock.name] and not lock.changed then
    call('ZREM', DUE, lock.name)
    call('ZREM', NAMES, lock.name)
  end
  return { Adopted = adopted }
end
