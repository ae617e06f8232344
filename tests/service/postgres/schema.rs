//! Creating, printing and migrating the schema.

use std::process::Command;

use super::{one_node, until_unready};
use crate::support::{Node, Postgres};

fn printed(schema: &str) -> std::process::Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_leasehold"));
    command.args(["schema", schema]).output().unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_that_start_at_once_create_it_once() {
    let postgres = Postgres::start().await;
    let patient = || {
        Node::builder()
            .store(&postgres.url())
            .env("LEASEHOLD_STORE_TIMEOUT", "20s")
    };
    let mut nodes = [(); 4].map(|()| patient().spawn());
    for node in &mut nodes {
        node.ready().await;
        node.acquire("job", "owner=ann").await.ok();
        assert!(!node.log().contains("ERROR"), "{}", node.log());
    }
    assert_eq!(nodes[0].sole_lease("job").await.1, 4);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_dba_can_apply_the_printed_script_for_a_role_that_may_create_nothing() {
    let postgres = Postgres::start().await;
    postgres.value("CREATE ROLE locks LOGIN").await;
    let url = postgres.url().replace("postgres@", "locks@");
    let mut node = Node::builder()
        .store(&url)
        .env("LEASEHOLD_POSTGRES_SCHEMA", "user")
        .spawn();
    until_unready(&mut node, "apply `leasehold schema`").await;

    let script = String::from_utf8(printed("user").stdout).unwrap();
    postgres.value(&script).await;
    let grants = r#"GRANT USAGE ON SCHEMA "user" TO locks;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA "user" TO locks"#;
    postgres.value(grants).await;

    node.ready().await;
    let token = super::persist(|| node.acquire("job", "owner=ann"))
        .await
        .token();
    postgres.value(&script).await;
    postgres
        .value(&format!(r#"SELECT "user".assert_held('job', {token})"#))
        .await;
}

#[test]
fn a_name_that_is_shared_or_needs_quoting_is_refused() {
    for name in ["Locks", "public", "a'b", "a\"b", "", &"a".repeat(64)] {
        let output = printed(name);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_schemas_share_no_lock() {
    let (postgres, first) = one_node().await;
    let second = Node::builder()
        .store(&postgres.url())
        .env("LEASEHOLD_POSTGRES_SCHEMA", "staging");
    for node in [&first, &second.start().await] {
        node.acquire("job", "").await.ok();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_older_revision_is_migrated_and_a_later_one_is_left_alone() {
    let (postgres, mut node) = one_node().await;
    let token = node.acquire("job", "").await.token();
    for (revision, after) in [(0, "2"), (99, "99")] {
        node.kill();
        if revision == 0 {
            postgres.value("DROP FUNCTION leasehold.run_commits").await;
        }
        postgres
            .value(&format!("UPDATE leasehold.meta SET revision = {revision}"))
            .await;
        node.restart().await;
        node.check("job", token).await.ok();
        assert_eq!(
            postgres.value("SELECT revision FROM leasehold.meta").await,
            after
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_later_format_is_refused_also_by_a_node_that_runs() {
    let (postgres, mut node) = one_node().await;
    postgres.value("UPDATE leasehold.meta SET format = 3").await;
    until_unready(&mut node, "format 3").await;
    node.acquire("job", "")
        .await
        .problem(503, "store_unavailable");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn what_a_superuser_sets_up_belongs_to_the_schemas_owner() {
    let postgres = Postgres::start().await;
    postgres
        .value("CREATE ROLE locks; CREATE SCHEMA leasehold AUTHORIZATION locks")
        .await;
    postgres
        .value(&String::from_utf8(printed("leasehold").stdout).unwrap())
        .await;
    let owner = "SELECT proowner::regrole FROM pg_proc WHERE proname = 'assert_held'";
    assert_eq!(postgres.value(owner).await, "locks");
}
