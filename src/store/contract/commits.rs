//! Guards, conflicts, stamps, turns and receipts.

use std::time::Duration;

use super::bed::*;
use crate::{
    rules::{Mirror, Name},
    store::*,
};

async fn a_log_is_appended_to_replaced_and_removed(bed: &Bed) {
    let mut commit = Commit::load(Name::stored("a"));
    for (entry, log, mirror) in [
        (replace("1"), &["1"][..], Mirror::Ours),
        (append("2"), &["1", "2"], Mirror::Ours),
        (Entry::Keep, &["1", "2"], Mirror::Ours),
        (append("\0é"), &["1", "2", "\0é"], Mirror::Ours),
        (replace("4"), &["4"], Mirror::Ours),
        (append("5"), &["4", "5"], Mirror::Ours),
        (Entry::Remove, &[], Mirror::Absent),
    ] {
        commit = commit.then(entry);
        bed.write(&commit).await;
        let found = bed.load("a").await;
        assert_eq!(texts(&found.update.entries), log);
        assert_eq!(
            (found.update.version, found.mirror),
            (commit.version(), mirror)
        );
    }
}

async fn a_commit_leaves_nothing_unless_each_part_of_its_guard_holds(bed: &Bed) {
    let first = create("a", "1").keeping("old", FAR);
    bed.write(&first).await;
    let now = bed.now().await;
    let next = first.then(append("2")).telling(&["e"]).keeping("new", FAR);
    let next =
        next.guarded(|guard| (guard.window, guard.absent) = (now..=now + HOUR, vec![id("new")]));
    let faults: [&dyn Fn(&mut Guard); 9] = [
        &|guard| guard.version.id ^= 1,
        &|guard| guard.version.length += 1,
        &|guard| guard.version.renewed_until += 1,
        &|guard| guard.version.keeper += 1,
        &|guard| guard.mirror = Some(Mirror::Absent),
        &|guard| guard.mirror = None,
        &|guard| guard.window = 0..=now - 1,
        &|guard| guard.window = now + HOUR..=FAR,
        &|guard| guard.absent.push(id("old")),
    ];
    for fault in faults {
        let mut commit = next.clone().guarded(fault);
        assert!(bed.commit(&commit).await.is_some(), "{commit:?}");
        commit.write = None;
        assert!(bed.commit(&commit).await.is_some(), "{commit:?}");
    }
    bed.write(&next).await;
    assert_eq!(told(&bed.events(0, u64::MAX, "").await), ["e"]);
}

async fn a_window_includes_both_its_ends_and_no_more(bed: &Bed) {
    let mut hits = 0;
    while hits < 3 {
        let at = bed.now().await + 1;
        let check = Commit::load(Name::stored("a")).guarded(|guard| guard.window = at..=at);
        let mut now = 0;
        while now <= at {
            let reply = bed.call(&committing([&check], 0)).await;
            now = reply.now();
            assert_eq!(reply.conflicts[0].is_none(), now == at);
            hits += u32::from(now == at);
        }
    }
}

async fn a_conflict_returns_just_the_entries_that_are_missing(bed: &Bed) {
    let first = create("a", "1");
    let second = first.then(append("2"));
    let third = second.then(append("3"));
    let renewed = third
        .then(Entry::Keep)
        .with(|write| write.version.keeper = 2);
    for commit in [&first, &second, &third, &renewed] {
        bed.write(commit).await;
    }
    for (known, missing) in [
        (&first, &["2", "3"][..]),
        (&second, &["3"]),
        (&third, &[]),
        (&first.then(append("of another log")), &["1", "2", "3"]),
        (&renewed.then(append("lost")), &["1", "2", "3"]),
    ] {
        let update = bed.commit(&known.then(Entry::Keep)).await.unwrap().update;
        assert_eq!(texts(&update.entries), missing);
        assert_eq!(
            (update.version, update.is_whole()),
            (renewed.version(), missing.len() == 3)
        );
    }
    bed.write(&renewed.then(Entry::Remove)).await;
    let update = bed.commit(&first.then(append("2"))).await.unwrap().update;
    assert!(update.is_whole() && update.version == Version::default());
}

async fn the_commits_of_one_call_stand_or_fail_alone(bed: &Bed) {
    let name = |index: usize| index.to_string();
    for index in (0..MAX_BATCH).step_by(50) {
        bed.write(&create(&name(index), "old")).await;
    }
    let commits = (0..MAX_BATCH)
        .map(|index| create(&name(index), "new"))
        .collect();
    let reply = bed.ask(Work::Commit { commits, draws: 1 }).await;
    for index in 0..MAX_BATCH {
        let is_taken = index % 50 == 0;
        assert_eq!(reply.conflicts[index].is_some(), is_taken);
        assert_eq!(
            bed.log(&name(index)).await,
            [if is_taken { "old" } else { "new" }]
        );
    }
}

async fn a_commit_that_follows_others_holds_only_if_they_all_do(bed: &Bed) {
    bed.write(&create("held", "1")).await;
    let follower = |name, follows| create(name, "1").guarded(|guard| guard.follows = follows);
    let commits = [
        create("a", "1"),
        create("held", "2"),
        create("b", "1"),
        follower("c", 0..1),
        follower("d", 0..2),
        follower("e", 1..3),
        follower("f", 2..4),
        follower("g", 4..5),
    ];
    let reply = bed.call(&committing(commits.each_ref(), 1)).await;
    let held = Vec::from_iter(reply.conflicts.iter().map(Option::is_none));
    assert_eq!(held, [true, false, true, true, false, false, true, false]);
    assert_eq!([bed.log("d").await.len(), bed.log("f").await.len()], [0, 1]);
}

async fn of_calls_that_race_through_two_lanes_one_wins(bed: &Bed) {
    let stores = [bed.store.clone(), bed.store.lane(Duration::from_secs(30))];
    let calls = [(); 8].map(|()| committing([&create("a", "1")], 1));
    let racing = calls
        .iter()
        .zip(stores.iter().cycle())
        .map(|(call, store)| store.call(0, call));
    let replies = futures_util::future::try_join_all(racing).await.unwrap();
    assert_eq!(
        replies
            .iter()
            .filter(|reply| reply.conflicts[0].is_none())
            .count(),
        1
    );
}

async fn stamps_are_above_the_clock_and_all_that_was_drawn_before(bed: &Bed) {
    let (first, many) = (create("a", "1"), 1_000 * HOUR);
    let reply = bed.call(&committing([&first], many)).await;
    assert!(reply.stamp >= reply.now_us);
    bed.call(&committing([&first.then(Entry::Remove)], 0)).await;
    assert_eq!(bed.write(&first).await, reply.stamp + many);
    assert_eq!(bed.write(&create("b", "1")).await, reply.stamp + many + 1);
}

async fn bytes_get_the_calls_stamp_if_they_draw_and_else_the_records_last(bed: &Bed) {
    let mut commit = Commit::load(Name::stored("a"));
    let mut stamp = 0;
    for (text, draws) in [("1", true), ("2", false), ("3", true)] {
        commit = commit
            .then(replace(text))
            .telling(&[text])
            .keeping(text, FAR);
        let drawn = bed
            .write(&commit.clone().with(|write| write.draws = draws))
            .await;
        stamp = if draws { drawn } else { stamp };
        let probe = create("a", "").guarded(|guard| guard.absent = vec![id(text)]);
        let found = bed.commit(&probe).await.unwrap();
        let (_, event) = bed.events(0, u64::MAX, "").await.events.pop().unwrap();
        let expected = Stamped::new(stamp, text.as_bytes());
        assert_eq!(
            [&found.update.entries[0], &found.receipts[0].1, &event],
            [&expected; 3]
        );
    }
}

async fn a_write_that_failed_has_the_turn_until_a_higher_rank_gets_through(bed: &Bed) {
    let first = create("a", "1");
    let ranked =
        |commit: Commit, rank| commit.with(|write| (write.rank, write.turn_ms) = (rank, HOUR));
    bed.write(&first).await;
    assert!(bed.commit(&ranked(create("a", "stale"), 2)).await.is_some());
    for rank in [1, 2] {
        assert!(
            bed.commit(&ranked(first.then(append("2")), rank))
                .await
                .is_some()
        );
    }
    let mut check = first.then(Entry::Keep);
    check.write = None;
    assert!(bed.commit(&check).await.is_none());
    bed.write(&create("b", "1")).await;
    let retry = ranked(first.then(append("2")), 3);
    bed.write(&retry).await;
    bed.write(&retry.then(append("3"))).await;
}

async fn a_turn_that_is_not_taken_runs_out(bed: &Bed) {
    let first = create("a", "1");
    bed.write(&first).await;
    let stale = create("a", "stale").with(|write| (write.rank, write.turn_ms) = (9, 20));
    let until = bed.call(&committing([&stale], 0)).await.now() + 20;
    let mut now = 0;
    while now < until {
        let reply = bed.call(&committing([&first.then(Entry::Keep)], 0)).await;
        now = reply.now();
        assert_eq!(reply.conflicts[0].is_none(), now >= until);
    }
}

async fn receipts_outlast_their_record_and_lapse_at_their_time(bed: &Bed) {
    let (first, now) = (create("a", "1"), bed.now().await);
    bed.write(&first).await;
    bed.write(
        &first
            .then(Entry::Remove)
            .keeping("over", now)
            .keeping("kept", now + HOUR),
    )
    .await;
    bed.due(0, 1).await;
    let probe = |name, absent: &[&str]| {
        create(name, "1").guarded(|guard| guard.absent.extend(absent.iter().map(|text| id(text))))
    };
    let probes = [
        &probe("a", &["over", "never"]),
        &probe("b", &["over", "kept"]),
    ];
    let mut conflicts = bed.call(&committing(probes, 1)).await.conflicts;
    let (ids, found): (Vec<_>, Vec<_>) = conflicts.remove(1).unwrap().receipts.into_iter().unzip();
    assert_eq!(
        (ids, texts(&found)),
        (vec![id("kept")], vec!["kept".into()])
    );
    assert!(conflicts[0].is_none());
}

async fn a_flood_of_lapsed_receipts_is_dropped_over_several_calls(bed: &Bed) {
    let mut commit = Commit::load(Name::stored("a"));
    for group in 1..=12 {
        commit = commit.then(Entry::Remove);
        commit = (0..1_000).fold(commit, |commit, n| {
            commit.keeping(&format!("{group}/{n}"), group)
        });
        bed.write(&commit).await;
    }
    let mut calls = 1;
    while bed.due(0, 1).await.next_due.is_some() {
        calls += 1;
        assert!(calls < 100, "there is always more");
    }
    assert!(calls > 1);
    bed.write(&create("a", "1").guarded(|guard| guard.absent = vec![id("12/0"), id("12/999")]))
        .await;
}

on_every_store!(
    a_log_is_appended_to_replaced_and_removed,
    a_commit_leaves_nothing_unless_each_part_of_its_guard_holds,
    a_window_includes_both_its_ends_and_no_more,
    a_conflict_returns_just_the_entries_that_are_missing,
    the_commits_of_one_call_stand_or_fail_alone,
    a_commit_that_follows_others_holds_only_if_they_all_do,
    of_calls_that_race_through_two_lanes_one_wins,
    stamps_are_above_the_clock_and_all_that_was_drawn_before,
    bytes_get_the_calls_stamp_if_they_draw_and_else_the_records_last,
    a_write_that_failed_has_the_turn_until_a_higher_rank_gets_through,
    a_turn_that_is_not_taken_runs_out,
    receipts_outlast_their_record_and_lapse_at_their_time,
    a_flood_of_lapsed_receipts_is_dropped_over_several_calls,
);
