"""Copies the source to a folder and plants bugs in the copy. Prints their names.

Each bug is switched on by the variable PLANTED, so that one build serves them all.
"""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple


class Bug(NamedTuple):
    """In `planted`, BUG is whether this one is switched on."""

    name: str
    file: str
    sound: str
    planted: str


BUGS = [
    Bug(
        "a-reader-joins-a-writer",
        "rules/lock.rs",
        "|first| !first.shared",
        "|first| !first.shared && !BUG",
    ),
    Bug(
        "a-semaphore-admits-one-more",
        "rules/room.rs",
        "all.units <= limit",
        "all.units <= limit + u64::from(BUG)",
    ),
    Bug(
        "a-newcomer-jumps-the-queue",
        "rules/acquire.rs",
        "!lock.is_turn_of(claim, place)",
        "!BUG && !lock.is_turn_of(claim, place)",
    ),
    Bug(
        "a-dead-nodes-waiters-stay",
        "rules/queue.rs",
        "presence.node != self.policy.node",
        "!BUG && presence.node != self.policy.node",
    ),
    Bug(
        "a-release-leaves-no-receipt",
        "rules/held.rs",
        "self.remember(keyed, || Outcome::Released(",
        "self.remember(keyed.filter(|_| !BUG), || Outcome::Released(",
    ),
    Bug(
        "min-hold-ends-with-the-lease",
        "rules/draft.rs",
        "&& !self.has_come(until) {",
        "&& !self.has_come(until) && !BUG {",
    ),
    Bug(
        "nobody-takes-over",
        "rules/decide.rs",
        "self.lock.keeper != from",
        "(BUG && from != self.policy.node) || self.lock.keeper != from",
    ),
    Bug(
        "no-pause-after-lost-data",
        "rules/draft.rs",
        "(!self.has_come(until))",
        "(!BUG && !self.has_come(until))",
    ),
    Bug(
        "tokens-follow-a-coarse-clock",
        "store/embedded/state.rs",
        "now_us.max(self.last_drawn + 1)",
        "(if BUG { now_us >> 30 << 30 } else { now_us }).max(self.last_drawn + 1)",
    ),
    Bug(
        "replicas-need-not-confirm",
        "ledger/line.rs",
        "Some(why) if relies",
        "Some(why) if relies && !BUG",
    ),
    Bug(
        "a-failed-withdrawal-is-forgotten",
        "manager/desk.rs",
        "self.owed.push((name.clone(), op));",
        "self.owed.extend((!BUG).then(|| (name.clone(), op)));",
    ),
    Bug(
        "a-stream-waits-for-the-store",
        "manager/hold.rs",
        "self.promised_until - slack",
        "self.promised_until - slack + Duration::from_secs(BUG.into())",
    ),
    Bug(
        "a-closed-stream-is-kept-alive",
        "manager/streams.rs",
        "if is_last {",
        "if is_last && !BUG {",
    ),
    Bug(
        "a-stream-is-renewed-too-late",
        "watchdog/schedule.rs",
        "if value.is_final {",
        "if BUG { *asked + ttl } else if value.is_final {",
    ),
    Bug(
        "a-heartbeat-skips-the-locks",
        "rules/bonded.rs",
        "lease.extend(bond);",
        "if !BUG { lease.extend(bond); }",
    ),
    Bug(
        "a-loss-is-not-told",
        "rules/roster.rs",
        "= parting.cause {",
        "= parting.cause.filter(|_| !BUG) {",
    ),
    Bug(
        "a-late-heartbeat-counts-from-now",
        "node/mod.rs",
        "now_us.saturating_sub(since)",
        "now_us.saturating_sub(if BUG { 0 } else { since })",
    ),
    Bug(
        "a-place-is-kept-too-briefly",
        "rules/queue.rs",
        "at + waiter.keep_ms",
        "at + if BUG { 1 } else { waiter.keep_ms }",
    ),
    Bug(
        "an-earmark-takes-no-room",
        "rules/queue.rs",
        "crowd.with(claim.need())",
        "if BUG { crowd } else { crowd.with(claim.need()) }",
    ),
    Bug(
        "a-weight-counts-as-one",
        "rules/room.rs",
        "self.weight.max(1)",
        "(if BUG { 1 } else { self.weight.max(1) })",
    ),
    Bug(
        "a-decided-set-is-not-completed",
        "rules/set.rs",
        "return Some(true);",
        "return Some(!BUG);",
    ),
    Bug(
        "nobody-passes-a-set-in-a-longer-circle",
        "rules/set.rs",
        "&& rank < waiter.order().rank",
        "&& !BUG && rank < waiter.order().rank",
    ),
    Bug(
        "a-sets-place-counts-as-a-deadlock",
        "rules/waits.rs",
        "sets == Sets::Block ||",
        "BUG || sets == Sets::Block ||",
    ),
    Bug(
        "a-circle-of-three-is-missed",
        "rules/circles.rs",
        "group.len() > 1",
        "group.len() > 1 && !(BUG && group.len() > 6)",
    ),
]

SWITCH = """
fn is_planted(bug: &str) -> bool {
    static PLANTED: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    PLANTED.get_or_init(|| std::env::var("PLANTED").unwrap_or_default()) == bug
}
"""


def main() -> None:
    root, copy = Path(__file__).resolve().parents[2], Path(sys.argv[1])
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(root, copy, ignore=shutil.ignore_patterns(".git", "target", "node_modules"))
    for bug in BUGS:
        path = copy / "src" / bug.file
        source = path.read_text()
        if source.count(bug.sound) != 1:
            sys.exit(f"{bug.name}: src/{bug.file} must have `{bug.sound}` exactly once")
        planted = bug.planted.replace("BUG", f'crate::is_planted("{bug.name}")')
        path.write_text(source.replace(bug.sound, planted))
        print(bug.name)
    with (copy / "src/lib.rs").open("a") as lib:
        lib.write(SWITCH)


if __name__ == "__main__":
    main()
