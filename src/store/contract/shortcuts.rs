//! The script's shortcuts against the state machine. Plain operations, which can take one, are
//! mixed with random ones, which leave locks in states where they must not.

use std::{collections::BTreeSet, iter::zip, sync::Arc};

use redis::Connection;

use super::{
    generator::{Generator, NAMES},
    model::{Run, nodes, outcome},
    ops::*,
    server::Server,
};
use crate::{
    lease::{Claim, Ids, Millis, Name},
    store::{Op, Reply, embedded::State},
};

const BATCHES: usize = 3_000;

/// What a node would send next for one of the locks.
fn plain_ops(generator: &mut Generator, model: &State) -> Vec<Op> {
    let name = Name::stored(generator.pick(&NAMES));
    let acquire = |claim, queue, ticket| Op::Acquire {
        name: name.clone(),
        claim,
        queue,
        ticket,
    };
    let holder = model
        .lock(&name)
        .leases
        .first()
        .map_or(1, |lease| lease.token);
    let release = |caller| release_named(name.as_str(), caller);
    let waiter = model.queues.iter(&name).nth(generator.pick(&[0, 0, 0, 1]));
    let knows_ticket = u64::from(generator.rng.u32(..6) > 0);
    let waiter =
        waiter.map(|place| acquire(place.claim.clone(), true, knows_ticket * place.ticket));
    let owner = generator.owner();
    let terms = match generator.rng.u32(..12) {
        0 => reserving(&owner, 5),
        1..4 => shared(&owner, 0),
        4..6 => Claim {
            op: Ids::digest(&[name.as_str(), &owner, &holder.to_string()]),
            ..keyed(&owner)
        },
        _ => claim(&owner),
    };
    let lapsed_ticket = u64::from(generator.rng.u32(..8) == 0) * generator.rng.u64(1..1 << 40);
    let newcomer = acquire(Arc::new(terms), generator.rng.bool(), lapsed_ticket);
    match generator.rng.u32(..11) {
        0..3 => vec![newcomer],
        3 => vec![release(generator.caller(holder))],
        4..7 => vec![release(token(holder)), waiter.unwrap_or(newcomer)],
        7 => vec![release(generator.caller(1))],
        8 => vec![waiter.unwrap_or(newcomer)],
        9 => vec![
            Op::Release {
                name: name.clone(),
                op: new_id(),
                fingerprint: "f".into(),
                caller: token(holder)
            };
            2
        ],
        _ => vec![Op::Tick {
            name,
            token: holder,
            alive: generator.rng.bool(),
        }],
    }
}

/// Redisson sees only the lock's own key.
fn check_key(redis: &mut Connection, model: &State, name: &Name, now: Millis) {
    let key = format!("lock:{name}");
    let expires_at: i64 = redis::cmd("PEXPIRETIME").arg(key).query(redis).unwrap();
    let lock = model.lock(name);
    let ends = lock.leases.iter().map(|lease| lease.expires_at);
    match ends.fold(lock.reserved_until, Millis::max) {
        0 => assert_eq!(expires_at, -2, "{name} is free"),
        end if end > now + W / 2 => assert_eq!(expires_at, end as i64, "{lock:?}"),
        // The key may have expired since.
        _ => {}
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_shortcut_does_what_the_general_operation_would() {
    let (server, nodes) = (Server::start(), nodes());
    let stores = nodes.each_ref().map(|rules| server.store(rules));
    let (mut run, mut generator) = (Run::default(), Generator::new(4, &[1, 5, 20, HOUR]));
    let (mut redis, mut reached) = (server.connect(), BTreeSet::new());

    for _ in 0..BATCHES {
        let mut ops = Vec::new();
        for _ in 0..generator.rng.usize(1..4) {
            match generator.rng.u32(..4) {
                0 => ops.push(generator.op()),
                _ => ops.extend(plain_ops(&mut generator, &run.model)),
            }
        }
        // As in a node, a request has one attempt at the store at a time.
        let mut requests = BTreeSet::new();
        ops.retain(|op| match op {
            Op::Acquire { claim, .. } => requests.insert(claim.request.clone()),
            _ => true,
        });
        let node = generator.pick(&[0, 0, 0, 0, 0, 1]);
        let (real, taken) = stores[node].trace(&mut redis, &ops);
        let applied = run.check(&nodes[node], &ops, real);
        for ((op, reply), taken) in zip(zip(&ops, &applied.replies), taken) {
            generator.learn(op, reply);
            reached.extend(taken.then(|| match (op, reply) {
                (Op::Acquire { ticket: 1.., .. }, Reply::Granted { .. }) => "Granted:waiter".into(),
                _ => outcome(reply),
            }));
            if let Some(name) = op.name() {
                check_key(&mut redis, &run.model, name, applied.now());
            }
        }
    }
    let all = ["Granted", "Granted:waiter", "Queued", "Released", "Ticked"];
    assert_eq!(reached, all.map(String::from).into());
}

#[test]
#[ignore = "needs redis-server"]
fn a_hand_off_wakes_none_of_redissons_clients() {
    let (server, [rules, _]) = (Server::start(), nodes());
    let (store, mut redis) = (server.store(&rules), server.connect());
    let mut send = |ops: &[Op]| {
        let (applied, taken) = store.trace(&mut redis, ops);
        let stats: String = redis::cmd("INFO")
            .arg("commandstats")
            .query(&mut redis)
            .unwrap();
        assert!(matches!(
            applied.replies[0],
            Reply::Granted { .. } | Reply::Released(_)
        ));
        (taken, stats.contains("cmdstat_publish"))
    };
    send(&[acquire(&claim("ann"))]);
    let by_shortcut = [release(owner("ann")), acquire(&claim("bob"))];
    assert_eq!(send(&by_shortcut), (vec![true, true], false));
    let in_general = [release(owner("bob")), acquire(&reserving("cat", 1))];
    assert_eq!(send(&in_general), (vec![true, false], false));

    let other = release_named("b", owner("dan"));
    send(&[acquire_named("b", &claim("dan"))]);
    assert_eq!(send(&[other]), (vec![true], true));
}
