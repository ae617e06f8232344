-- One lease, and when it ends: the rules of lease/record.rs.

-- A lease stays the array that is stored: named fields would add a fifth to a renewal's cost.
local TOKEN, OWNER, API_KEY, NOTE, SHARED, MAX_HOLDERS, ACQUIRED_AT = 1, 2, 3, 5, 6, 7, 8
local EXPIRES_AT, SEEN_AT, REENTRIES, FIXED_MS, GRACE_MS, MAX_HOLD_MS = 9, 10, 11, 12, 13, 14
local OP, NODE, OVERDUE_AT, FOLLOWED, CONFIRMED, REENTERED_BY = 15, 16, 17, 18, 19, 20

local function max_hold_at(lease)
  return lease[MAX_HOLD_MS] > 0 and lease[ACQUIRED_AT] + lease[MAX_HOLD_MS] or math.huge
end

local function ends_at(lease)
  if lease[FIXED_MS] > 0 then
    return lease[EXPIRES_AT]
  end
  local last_seen_at = max(lease[SEEN_AT], lease[REENTRIES][#lease[REENTRIES]] or 0)
  return max(min(last_seen_at + lease[GRACE_MS], max_hold_at(lease)), lease[EXPIRES_AT])
end

local function extend(lease)
  lease[EXPIRES_AT] = max(lease[EXPIRES_AT], min(ends_at(lease), now + W))
end

local function new_lease(token, request, owner, key, client, note, shared, limit, fixed_ms, grace_ms, max_hold_ms,
    streamed)
  local lease = {
    token, owner, key, client, note, shared, limit, now, now + fixed_ms, now, {}, fixed_ms, grace_ms,
    max_hold_ms, request, node, now + floor(W / 2), streamed, false, '',
  }
  extend(lease)
  return lease
end

-- The watchdog's renewal. Returns the end that it found.
local function tick_lease(lease, alive)
  local expired_at = lease[EXPIRES_AT]
  if alive and lease[FIXED_MS] == 0 then
    lease[SEEN_AT] = max(lease[SEEN_AT], now)
  end
  extend(lease)
  -- A stream at another node must not hide that the lease's own node is gone.
  if lease[NODE] == node then
    lease[OVERDUE_AT] = now + floor(W / 2)
  end
  return expired_at
end

-- When any node should attend to it.
local function due_at(lease)
  return min(lease[OVERDUE_AT], lease[EXPIRES_AT] + 1)
end
