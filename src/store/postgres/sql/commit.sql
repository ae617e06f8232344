-- Checks each commit's guard, and makes the writes of those that hold.
--
-- The arrays from `names` to `turns_ms`, and the last two, have one element for each commit. An array
-- whose name ends in _of says which commit each element of the next ones belongs to.
CREATE OR REPLACE FUNCTION run_commits(
  not_after_us bigint, seen_epoch bigint, seen_writes bigint, pause_ms bigint,
  known_pause bigint, draw_count bigint, must_save boolean, history_size bigint, trail_size bigint, node bigint,
  names bytea[], knowns bytea[], not_befores bigint[], not_afters bigint[], expects_pins boolean[],
  actions text[], versions bytea[], new_entries bytea[], new_fences bytea[], dues bigint[],
  draws boolean[], flags boolean[], announces boolean[], ranks bigint[], turns_ms bigint[],
  absent_of bigint[], absent bytea[],
  yielded_of bigint[], yielded bigint[],
  event_of bigint[], event_trails bigint[], new_events bytea[],
  receipt_of bigint[], receipt_ids bytea[], receipt_untils bigint[], new_receipts bytea[],
  follows_from bigint[], follows_to bigint[]
) RETURNS TABLE (kind text, number bigint, bytes bytea) LANGUAGE plpgsql {planning} AS $$
#variable_conflict use_variable
DECLARE
  state meta := begin_call(not_after_us, seen_epoch, seen_writes, pause_ms);
  now bigint := state.clock_us / 1000;
  -- The clock is a floor, so that numbers rise even if the data is lost.
  call_stamp bigint := greatest(state.clock_us, state.last_drawn + 1);
  -- For each commit, the stamp of its bytes, or 0 if its guard has failed.
  stamps bigint[] := array_fill(0, ARRAY[cardinality(names)]);
  is_written boolean := false;
  is_current boolean;
  is_blocked boolean;
  c record;
  -- Commits, by their places.
  answered bigint[] := '{}';
  pinning bigint[] := '{}';
  pinned bigint[] := '{}';
  outrun bigint[];
  created bigint[];
  changed bigint[];
  changed_rows tid[];
  -- Records, by their names.
  turned bytea[];
  appended bytea[];
  cleared bytea[];
  removed bytea[];
  hinted bytea[];
  told bytea[];
  grown bigint[] := '{}';
BEGIN
  -- No table is joined here. A plan that was made while it was empty would read all of it.
  IF absent <> '{}' THEN
    FOR c IN SELECT a.i, (SELECT r.stamped FROM receipts r WHERE r.id = a.id) FROM unnest(absent) WITH ORDINALITY a (id, i) LOOP
      CONTINUE WHEN c.stamped IS NULL;
      answered := array_append(answered, absent_of[c.i]);
      RETURN QUERY VALUES ('receipt', c.i, c.stamped);
    END LOOP;
  END IF;
  FOR i IN 1 .. cardinality(yielded) LOOP
    IF is_pinned(names[yielded_of[i]], yielded[i]) THEN
      pinning := array_append(pinning, yielded_of[i]);
    END IF;
  END LOOP;

  FOR c IN
    SELECT n.name, n.i, r.ctid, coalesce(r.version, '') AS version, r.stamp,
      (SELECT CASE WHEN t.until > now THEN t.rank ELSE -1 END FROM turns t WHERE t.name = n.name) AS turn,
      EXISTS (SELECT FROM pins p WHERE p.name = n.name AND is_pinned(p.name, p.token) OFFSET 0) AS has_pin
    FROM unnest(names) WITH ORDINALITY n (name, i)
    LEFT JOIN LATERAL (SELECT r.ctid, r.version, r.stamp FROM records r WHERE r.name = n.name OFFSET 0) r ON true
  LOOP
    is_current := c.version = knowns[c.i] AND now BETWEEN not_befores[c.i] AND not_afters[c.i];
    is_blocked := coalesce(c.turn >= ranks[c.i], false);
    -- A write that rests on an old record may take a live lease to have ended.
    IF c.has_pin OR (is_current AND c.i = ANY (pinning)) THEN
      pinned := array_append(pinned, c.i);
    END IF;
    IF NOT is_current OR is_blocked OR c.i = ANY (answered) OR state.paused_until > known_pause
      OR expects_pins[c.i] <> (c.i = ANY (pinned)) OR 0 = ANY (stamps[follows_from[c.i]:follows_to[c.i]])
    THEN
      IF turns_ms[c.i] > 0 AND NOT is_blocked AND now BETWEEN not_befores[c.i] AND not_afters[c.i] THEN
        outrun := array_append(outrun, c.i);
      END IF;
      CONTINUE;
    END IF;

    stamps[c.i] := CASE WHEN draws[c.i] OR c.stamp IS NULL THEN call_stamp ELSE c.stamp END;
    CONTINUE WHEN actions[c.i] IS NULL;
    is_written := true;
    IF actions[c.i] = 'remove' THEN
      removed := array_append(removed, c.name);
    ELSIF c.ctid IS NULL THEN
      created := array_append(created, c.i);
    ELSE
      changed := array_append(changed, c.i);
      changed_rows := array_append(changed_rows, c.ctid);
    END IF;
    IF actions[c.i] = 'append' THEN
      appended := array_append(appended, c.name);
    ELSIF actions[c.i] <> 'keep' AND substr(c.version, 9, 4) > '\x00000001' THEN
      cleared := array_append(cleared, c.name);
    END IF;
    IF c.turn IS NOT NULL THEN
      turned := array_append(turned, c.name);
    END IF;
    IF announces[c.i] THEN
      hinted := array_append(hinted, c.name);
    END IF;
    state.next_due := least(state.next_due, dues[c.i]);
  END LOOP;

  IF 0 = ANY (stamps) THEN
    RETURN QUERY SELECT * FROM conflicts(names, knowns, stamps, pinned);
  END IF;
  IF outrun IS NOT NULL THEN
    INSERT INTO turns SELECT names[i], ranks[i], now + turns_ms[i] FROM unnest(outrun) i
      ON CONFLICT (name) DO UPDATE SET rank = excluded.rank, until = excluded.until;
  END IF;
  IF turned IS NOT NULL THEN
    DELETE FROM turns t WHERE t.name = ANY (turned);
  END IF;
  IF pinning <> '{}' THEN
    INSERT INTO pins SELECT names[y.i], y.token FROM unnest(yielded_of, yielded) y (i, token)
      WHERE stamps[y.i] > 0 AND is_pinned(names[y.i], y.token)
      ON CONFLICT DO NOTHING;
  END IF;
  IF appended IS NOT NULL THEN
    INSERT INTO entries SELECT r.name, number_at(r.version, 9, 4), substr(r.version, 1, 8), int8send(r.stamp) || r.entry
      FROM records r WHERE r.name = ANY (appended);
  END IF;
  IF cleared IS NOT NULL THEN
    DELETE FROM entries e WHERE e.name = ANY (cleared);
  END IF;
  IF removed IS NOT NULL THEN
    DELETE FROM records r WHERE r.name = ANY (removed);
  END IF;
  IF changed IS NOT NULL THEN
    UPDATE records r SET version = versions[i], due = dues[i], is_flagged = coalesce(flags[i], r.is_flagged),
      stamp = CASE WHEN new_entries[i] IS NULL THEN r.stamp ELSE stamps[i] END,
      entry = coalesce(new_entries[i], r.entry),
      fences = coalesce(int8send(stamps[i]) || new_fences[i], r.fences)
    FROM unnest(changed, changed_rows) n (i, at) WHERE r.ctid = n.at;
  END IF;
  IF created IS NOT NULL THEN
    INSERT INTO records
      SELECT names[i], versions[i], dues[i], coalesce(flags[i], false), stamps[i], new_entries[i], int8send(stamps[i]) || new_fences[i]
      FROM unnest(created) i WHERE new_entries[i] IS NOT NULL;
  END IF;
  IF new_receipts <> '{}' THEN
    INSERT INTO receipts SELECT receipt_ids[n.at], receipt_untils[n.at], int8send(stamps[n.i]) || new_receipts[n.at]
      FROM unnest(receipt_of) WITH ORDINALITY n (i, at) WHERE stamps[n.i] > 0
      ON CONFLICT (id) DO UPDATE SET until = excluded.until, stamped = excluded.stamped;
  END IF;
  FOR i IN 1 .. cardinality(new_events) LOOP
    CONTINUE WHEN stamps[event_of[i]] = 0;
    told := array_append(told, int8send(stamps[event_of[i]]) || new_events[i]);
    CONTINUE WHEN event_trails[i] IS NULL;
    INSERT INTO trails VALUES (event_trails[i], state.next_event + cardinality(told) - 1, told[cardinality(told)]);
    grown := array_append(array_remove(grown, event_trails[i]), event_trails[i]);
  END LOOP;
  FOR i IN 1 .. cardinality(grown) LOOP
    DELETE FROM trails t WHERE t.trail = grown[i] AND t.event <= (
      SELECT k.event FROM trails k WHERE k.trail = grown[i] ORDER BY k.event DESC OFFSET trail_size LIMIT 1
    );
  END LOOP;
  IF told IS NOT NULL THEN
    INSERT INTO history VALUES (state.next_event, told);
    state.next_event := state.next_event + cardinality(told);
    state.first_event := greatest(state.first_event, state.next_event - history_size);
  END IF;

  -- What a call only reads may be from before a restart, and never have reached a standby.
  IF is_written OR must_save THEN
    IF draw_count > 0 THEN
      state.last_drawn := call_stamp + draw_count - 1;
      state.epoch := coalesce(nullif(state.epoch, 0), state.clock_us);
    END IF;
    -- Otherwise the writes that test new connections would make up for lost ones.
    state.writes := state.writes + is_written::integer;
    state := save(state);
  END IF;
  IF hinted IS NOT NULL THEN
    INSERT INTO hints VALUES (state.writes, node, hinted);
  END IF;
  RETURN QUERY SELECT 'stamp', call_stamp, NULL::bytea UNION ALL SELECT * FROM end_call(state);
END $$;

-- For each commit that has failed: its record's version, and the entries after the known one.
CREATE OR REPLACE FUNCTION conflicts(names bytea[], knowns bytea[], stamps bigint[], pinned bigint[])
RETURNS TABLE (kind text, number bigint, bytes bytea) LANGUAGE sql STABLE AS $$
  SELECT shown.kind, c.place, shown.bytes
  FROM unnest(names, knowns, stamps) WITH ORDINALITY c (name, known, stamp, place)
  LEFT JOIN LATERAL (SELECT * FROM records r WHERE r.name = c.name OFFSET 0) r ON true
  CROSS JOIN LATERAL (
    SELECT CASE WHEN substr(r.version, 1, 12) = substr(c.known, 1, 12) OR EXISTS (
      SELECT FROM entries e WHERE (e.name, e.place, e.id) = (c.name, number_at(c.known, 9, 4), substr(c.known, 1, 8)) OFFSET 0
    ) THEN number_at(c.known, 9, 4) ELSE 0 END OFFSET 0
  ) common (length)
  CROSS JOIN LATERAL (
    SELECT 'conflict', 0::bigint, r.version
    UNION ALL SELECT 'pinned', 1, NULL WHERE c.place = ANY (pinned)
    UNION ALL SELECT 'entry', e.place, e.stamped FROM entries e WHERE e.name = c.name AND e.place > common.length
    UNION ALL SELECT 'entry', number_at(r.version, 9, 4), int8send(r.stamp) || r.entry
      WHERE number_at(r.version, 9, 4) > common.length
    OFFSET 0
  ) shown (kind, place, bytes)
  WHERE c.stamp = 0
  ORDER BY c.place, shown.place
$$;
