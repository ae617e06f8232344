-- Getting a lock: grants, re-entry, the queue, and taking a request back.

-- Returns the terms that it found.
local function reenter_lease(lease, claim)
  local prior = { lease[FIXED_MS], lease[GRACE_MS], lease[MAX_HOLD_MS], lease[REENTERED_BY] }
  append(lease[REENTRIES], now)
  lease[FOLLOWED], lease[REENTERED_BY] = lease[FOLLOWED] or claim.streamed, claim.op
  if lease[FIXED_MS] == 0 then
    if claim.grace_given then
      lease[GRACE_MS] = max(lease[GRACE_MS], claim.grace_ms)
    end
  elseif claim.fixed_ms > 0 then
    lease[EXPIRES_AT] = max(lease[EXPIRES_AT], now + claim.fixed_ms)
  else
    lease[FIXED_MS], lease[GRACE_MS], lease[MAX_HOLD_MS] = 0, claim.grace_ms, claim.max_hold_ms
  end
  extend(lease)
  return prior
end

local function restore_lease(lease, op, prior)
  if lease[REENTERED_BY] == op then
    lease[FIXED_MS], lease[GRACE_MS], lease[MAX_HOLD_MS], lease[REENTERED_BY] = unpack(prior)
  end
end

local function earlier_grant(lock, claim)
  local outcome, refusal
  if claim.fingerprint ~= '' or first_sent > 0 or #lock.leases > 0 then
    outcome, refusal = recall(claim.op, claim.fingerprint)
  end
  if not outcome then
    local lease = find_lease(lock, OP, claim.request)
    return refusal or (lease and { Granted = { lease, 1, false } })
  end
  local token, count, requests = unpack(outcome.Granted)
  local lease = find_lease(lock, TOKEN, token)
  if not lease then
    return refuse('StaleToken')
  end
  local is_repeat = requests[1] ~= claim.request
  if is_repeat and count == 1 then
    -- From now on only the memo can say when every request has withdrawn.
    lease[OP], lock.changed = claim.op, true
  end
  join(requests, claim.request)
  remember(claim.op, claim.fingerprint, outcome)
  return { Granted = { lease, count, is_repeat } }
end

local function granted(lock, lease, claim, prior)
  local reserved_until, count = lease[ACQUIRED_AT] + claim.min_hold_ms, #lease[REENTRIES] + 1
  if reserved_until > max(now, lock.reserved_until) then
    lock.reserved_until, lock.reserved_by = reserved_until, lease[OWNER]
  end
  -- A first grant without an idempotency key is found again by the lease's own `op`.
  if count > 1 or claim.fingerprint ~= '' then
    remember(claim.op, claim.fingerprint, { Granted = { lease[TOKEN], count, { claim.request }, prior } })
  end
  lock.changed = true
  return { Granted = { lease, count, false } }
end

local function grant(lock, claim, counter)
  if #lock.leases >= max_holders then
    return over_limit('holders_per_lock')
  end
  local token = token_above(counter)
  if not token then
    return refuse('NotALock')
  end
  local lease = new_lease(token, claim.request, claim.owner, claim.key, claim.client, claim.note, claim.shared,
    claim.max_holders, claim.fixed_ms, claim.grace_ms, claim.max_hold_ms, claim.streamed)
  append(lock.leases, lease)
  record_event(lock.name, 'acquired', lease, now)
  return granted(lock, lease, claim, { 0, 0, 0, '' })
end

local function reenter(lock, lease, claim)
  if #lease[REENTRIES] + 1 >= max_count then
    return over_limit('count')
  end
  tell_streams(lock, lease)
  local prior = reenter_lease(lease, claim)
  amend(lock, lease, claim.note ~= '' and claim.note or nil)
  return granted(lock, lease, claim, prior)
end

local function enqueue(lock, claim, place, ticket)
  if not place then
    if queue_length(lock.name) >= max_waiters then
      return over_limit('waiters_per_lock')
    end
    place = claim
    place.ticket, place.requests = ticket > 0 and ticket or next_token(0), {}
  end
  join(place.requests, claim.request)
  write_place(lock.name, place)
  return { Queued = { place.ticket, lock.foreign ~= nil } }
end

-- Nil or false means busy.
local function try_acquire(lock, claim, place, queue, ticket, counter)
  local earlier = earlier_grant(lock, claim)
  if earlier then
    return earlier
  elseif lock.kind == 'data' then
    return refuse('NotALock')
  elseif place and place.fingerprint ~= claim.fingerprint then
    return refuse('IdempotencyMismatch')
  elseif claim.fingerprint ~= '' and memo_count() >= max_memos then
    return over_limit('idempotency_keys')
  end
  local lease = find_holder(lock, claim.key, claim.owner)
  if lease then
    return claim.reentrant and lease[SHARED] == claim.shared and reenter(lock, lease, claim)
  end
  ticket = place and place.ticket or ticket
  if admits(lock, claim.shared, claim.max_holders) then
    local head = anyone_waits and first_places(lock.name, 1)[1]
    if not head or (ticket > 0 and ticket <= head.ticket) then
      return grant(lock, claim, counter)
    end
  end
  return queue and enqueue(lock, claim, place, ticket)
end

function on_lock.Acquire(lock, queue, ticket, op, fingerprint, min_hold_ms, grace_given, reentrant,
    request, owner, key, client, note, shared, limit, fixed_ms, grace_ms, max_hold_ms, streamed)
  local claim = {
    op = op, fingerprint = fingerprint, min_hold_ms = min_hold_ms, grace_given = grace_given,
    reentrant = reentrant, request = request, owner = owner, key = key, client = client, note = note,
    shared = shared, max_holders = limit, fixed_ms = fixed_ms, grace_ms = grace_ms,
    max_hold_ms = max_hold_ms, streamed = streamed,
  }
  local counter
  if with_redisson then
    keys_taken = keys_taken + 1
    counter = KEYS[keys_taken]
  end
  if out_of_memory then
    return { Failed = 'Redis is out of memory (maxmemory), so it grants no locks' }
  end
  local place = read_place(lock.name, claim.op)
  local reply = try_acquire(lock, claim, place, queue, ticket, counter)
  if place and reply and reply.Granted then
    remove_place(lock.name, place)
    if #others(place.requests, claim.request) > 0 then
      wake(lock.name, place)
    end
  elseif place and not (reply and reply.Queued) then
    leave(lock.name, place, claim.request)
  end
  return reply or { Busy = view(lock, 0) }
end

function on_lock.Refresh(lock, waiting)
  local deadline, deadlines = digits(now + PLACE_MS), {}
  for _, op in ipairs(waiting) do
    local place = read_place(lock.name, op)
    -- One that lost its place must take it again, and one whose owner holds may re-enter.
    if not place or find_holder(lock, place.key, place.owner) then
      tell(WAKES, { lock.name, op }, false)
    end
    if place then
      append(deadlines, deadline)
      append(deadlines, place_id(lock.name, op))
    end
  end
  call_with('ZADD', PLACE_DEADLINES, deadlines)
  return 'Done'
end

-- Takes back a re-entry, which has `prior` terms, or the first grant.
local function undo(lock, lease, index, op, prior)
  if prior then
    restore_lease(lease, op, prior)
    tell_streams(lock, lease)
  else
    lease[OP] = ''
  end
  if not table.remove(lease[REENTRIES]) and not lease[CONFIRMED] then
    end_lease(lock, index, 'undone')
    -- If the first grant reached its caller, its `min_hold` stands.
    if lease[OP] == '' then
      clear_reservation(lock)
    end
  end
  lock.changed = true
end

function on_lock.Withdraw(lock, op, request)
  local place = read_place(lock.name, op)
  if place then
    leave(lock.name, place, request)
  end
  local packed, lease, index, prior = packed_memo(op), nil, nil, nil
  local memo = packed and unpack_value(packed)
  local entry = memo and memo[2].Granted
  local rest = entry and others(entry[3], request)
  if not entry or #rest == #entry[3] then
    lease, index = find_lease(lock, OP, request)
  elseif #rest > 0 then
    entry[3] = rest
    remember(op, memo[1], memo[2])
  else
    put_memo(op, false)
    lease, index = find_lease(lock, TOKEN, entry[1])
    prior = entry[2] > 1 and entry[4]
  end
  if lease then
    undo(lock, lease, index, op, prior)
  end
  return 'Done'
end
