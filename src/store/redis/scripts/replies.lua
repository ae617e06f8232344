-- What the operations in the files after this one answer and announce.

-- Redis unpacks an integer of 2^63 or more as a negative one. Callers mean "all" by those.
local function unsigned(number)
  return number < 0 and 2 ^ 53 or number
end

local function refuse(refusal)
  return { Refused = refusal }
end

local function over_limit(setting)
  return refuse({ Limit = setting })
end

-- For this node in the reply, and for the others on the channel.
local news, abroad = { {}, {}, {} }, { {}, {}, {} }
local ENDED, WAKES, CHANGED = 1, 2, 3

local function tell(kind, item, others_too)
  append(news[kind], item)
  if others_too then
    append(abroad[kind], item)
  end
end

-- The operations, by their names in op.rs. Those on one lock get it as their first argument.
local on_lock, on_partition = {}, {}
