//! Locks shared with the real Redisson, through one Redis and `--key-prefix ''`.

mod exclusion;
mod holders;
mod java;
mod outcomes;
mod tokens;
mod waking;

use crate::support::{Node, NodeBuilder, Redis};
use java::{Client, Jar};

static REDISSON_4: Jar = Jar::new("4.8.0");
static REDISSON_3: Jar = Jar::new("3.52.0");

/// The watchdog timeout of both sides.
const W_MS: u64 = 1500;

/// A Redisson client and a node on one Redis.
struct Pair {
    java: Client,
    node: Node,
    redis: Redis,
}

impl Pair {
    async fn start(jar: &Jar) -> Self {
        Self::start_with(jar, Node::builder()).await
    }

    async fn start_with(jar: &Jar, node: NodeBuilder) -> Self {
        let jvm = jar.shared_jvm();
        let redis = Redis::start().await;
        let url = &redis.url();
        let node = node
            .store(url)
            .flag("--key-prefix", "")
            .watchdog_timeout(&format!("{W_MS}ms"));
        let (java, node) = tokio::join!(Client::connect(jvm, url, W_MS), node.start());
        Self { java, node, redis }
    }

    fn ttl_ms(&self, name: &str) -> i64 {
        self.redis.run(&["PTTL", name])
    }
}

/// Makes the tests `NAME::v4` and `NAME::v3` of each `async fn NAME(jar: &Jar)`.
macro_rules! on_both_jars {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            #[tokio::test]
            #[ignore = "needs redis-server, Java and Maven"]
            async fn v4() {
                super::$scenario(&$crate::redisson::REDISSON_4).await;
            }

            #[tokio::test]
            #[ignore = "needs redis-server, Java and Maven"]
            async fn v3() {
                super::$scenario(&$crate::redisson::REDISSON_3).await;
            }
        }
    )+};
}

use on_both_jars;
