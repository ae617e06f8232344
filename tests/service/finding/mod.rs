//! Finding locks and events, as someone on call does.

mod history;
mod locks;
mod resuming;

use serde_json::{Value, json};

use crate::support::{Api, Cluster, Fields, Node, NodeBuilder, Store};

const KEYS: &str = r#"auth.keys = [
    {name = "ops", role = "admin", secret = "ops"},
    {name = "ci", role = "lock", secret = "ci"},
    {name = "shop", role = "lock", secret = "shop", prefixes = ["shop/"]},
]"#;

/// An empty store, which may be a cluster.
enum Ground {
    Plain(Store),
    Cluster(Cluster),
}

impl Ground {
    fn node(&self) -> NodeBuilder {
        match self {
            Self::Plain(store) => store.node(),
            Self::Cluster(cluster) => Node::builder().store(&cluster.url()),
        }
    }

    /// Of a setting of which each partition keeps `kept`.
    fn size(&self, kept: usize) -> String {
        match self {
            Self::Plain(_) => kept.to_string(),
            Self::Cluster(_) => (10 * kept).to_string(),
        }
    }
}

/// As `on_every_store`, and on a cluster too.
macro_rules! on_every_ground {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use $crate::{finding::Ground, support::{Cluster, Store}};

            #[tokio::test]
            async fn embedded() {
                super::$scenario(&Ground::Plain(Store::embedded())).await;
            }

            #[tokio::test]
            #[ignore = "needs redis-server"]
            async fn redis() {
                super::$scenario(&Ground::Plain(Store::redis().await)).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                super::$scenario(&Ground::Plain(Store::postgres().await)).await;
            }

            #[tokio::test]
            #[ignore = "needs redis-server"]
            async fn cluster() {
                super::$scenario(&Ground::Cluster(Cluster::start().await)).await;
            }
        }
    )+};
}
use on_every_ground;

/// Every page of a listing.
async fn pages(api: &Api, path: &str) -> Vec<Value> {
    let mut pages = vec![api.get(path).await.ok()];
    while let Some(next) = pages[pages.len() - 1]["next"].as_str() {
        pages.push(api.get(&format!("{path}&cursor={next}")).await.ok());
    }
    pages
}

fn entries<'a>(pages: &'a [Value], list: &str) -> Vec<&'a Value> {
    pages.iter().flat_map(|page| page.list(list)).collect()
}

#[tokio::test]
async fn whoami_says_which_key_is_in_use() {
    let node = Node::builder().config(KEYS).start().await;
    let shop = json!({"key": "shop", "role": "lock", "prefixes": ["shop/"]});
    assert_eq!(node.with_key("shop").get("/whoami").await.ok(), shop);
    let ops = json!({"key": "ops", "role": "admin", "prefixes": []});
    assert_eq!(node.with_key("ops").get("/whoami").await.ok(), ops);
    node.get("/whoami").await.problem(401, "unauthorized");

    let open = Node::builder().start().await;
    let anyone = json!({"role": "admin", "prefixes": []});
    assert_eq!(open.get("/whoami").await.ok(), anyone);
}

#[tokio::test]
async fn a_reader_is_told_the_role_that_its_request_takes() {
    let keys = "auth.keys = [{name = 'desk', role = 'read', secret = 'desk'}]";
    let node = Node::builder()
        .config(keys)
        .calling_with("desk")
        .start()
        .await;
    for (query, role) in [("force=true", "role `admin`"), ("owner=ann", "role `lock`")] {
        let problem = node.release("a", query).await.problem(403, "forbidden");
        assert!(problem.text("detail").contains(role), "{problem}");
    }
}

#[tokio::test]
async fn a_listing_goes_on_from_a_cursor_of_the_first_release() {
    let node = Node::builder().start().await;
    for name in ["a", "b", "c"] {
        node.acquire(name, "").await.ok();
    }
    let page = node.get("/locks?limit=1&cursor=61").await.ok();
    assert_eq!(page.list("locks")[0].text("name"), "b");
    let rest = format!("/locks?limit=1&cursor={}", page.text("next"));
    let page = node.get(&rest).await.ok();
    assert_eq!(page.list("locks")[0].text("name"), "c");
}

#[tokio::test]
async fn a_filter_that_cannot_be_meant_is_refused() {
    let node = Node::builder().start().await;
    for name in ["a", "b"] {
        node.acquire(name, "").await.ok();
    }
    let by_name = node.get("/locks?limit=1").await.ok();
    let other_sort = format!("/locks?sort=held&cursor={}", by_name.text("next"));
    for (path, fault) in [
        ("/locks?owner=", "is a variable unset"),
        ("/locks?key=", "is a variable unset"),
        ("/locks?client=10.0.0.7:80", "without a port"),
        ("/locks?session=ann", "a session's id"),
        ("/locks?sort=age", "name or held or waiting"),
        (&other_sort, "another `sort`"),
        ("/history?event=broke", "must be acquired or"),
        ("/history?since=2026-01-31T03:00:00", "with its zone"),
        ("/history?since=1h&until=2h", "later than `until`"),
        ("/history?cursor=x", "`next` of an earlier page"),
    ] {
        let problem = node.get(path).await.problem(400, "invalid_request");
        assert!(problem.text("detail").contains(fault), "{path}: {problem}");
    }
}
