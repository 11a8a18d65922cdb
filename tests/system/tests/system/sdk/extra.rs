//! The libraries' own tests and the docs' example, which need Node.js, Python and Chromium.

use testkit::{Browser, Program, Redis, RedisCluster, eventually_eq, workspace_root};

use super::{INSTALLED, node, python, serve_page};
use crate::scheduler::fleet::Fleet;

const DOCUMENTED_ADDRESS: &str = "127.0.0.1:5010";

/// Runs tests that start a scheduler each. Returns all that the runner printed.
async fn run_on_redis(runner: Program, cluster: Option<&RedisCluster>) -> String {
    let lone = Redis::start().await;
    let redis = cluster.map_or(&lone, |cluster| &cluster.nodes()[0]);
    let output = runner
        .env("SCHEDULER", Program::new("scheduler").path())
        .env("REDIS_URL", redis.url())
        .env("LONE_REDIS_URL", lone.url())
        .run()
        .await;
    let report = output.stderr.clone();
    output.success() + &report
}

/// A test for each library and subject, from `test/NAME.test.mjs` and `tests/test_NAME.py`.
macro_rules! subjects {
    ($($subject:ident),*) => {
        mod typescript {
            $(#[tokio::test]
            async fn $subject() {
                super::test_typescript(stringify!($subject), None).await;
            })*
        }
        mod python {
            $(#[tokio::test]
            async fn $subject() {
                super::test_python(stringify!($subject), None).await;
            })*
        }
        const SUBJECTS: &[&str] = &[$(stringify!($subject)),*];
    };
}

subjects!(channels, connection, messages, node, publisher, submit);

async fn test_typescript(subject: &str, cluster: Option<&RedisCluster>) {
    let file = INSTALLED.join(format!("test/{subject}.test.mjs"));
    let report = run_on_redis(node().arg("--test-reporter=tap").arg(file), cluster).await;
    assert!(report.contains("\nok 1 "), "{report}");
}

async fn test_python(subject: &str, cluster: Option<&RedisCluster>) {
    let runner = python().env("PYTHONPATH", INSTALLED.join("tests"));
    let runner = runner.args(["-m", "unittest", &format!("test_{subject}")]);
    let report = run_on_redis(runner, cluster).await;
    assert!(!report.contains("Ran 0 tests"), "{report}");
    assert!(!report.contains("was never"), "a task was lost:\n{report}");
}

#[test]
fn no_file_of_tests_is_left_out() {
    for (folder, mark) in [("typescript/test", ".test."), ("python/tests", "test_")] {
        let files = std::fs::read_dir(workspace_root().join("sdk").join(folder)).unwrap();
        let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
        let count = names.filter(|name| name.contains(mark)).count();
        assert_eq!(count, SUBJECTS.len(), "in sdk/{folder}");
    }
}

#[tokio::test]
async fn the_tarball_has_types_that_catch_mistakes() {
    node()
        .arg(INSTALLED.join("node_modules/.bin/tsc"))
        .args(["--noEmit", "--strict", "--module", "nodenext"])
        .args(["--target", "es2023", "--ignoreConfig"])
        .arg(INSTALLED.join("test/usage.mts"))
        .run()
        .await
        .success();
}

/// The first block of this language in docs/sdk.md.
fn example(language: &str) -> String {
    let page = std::fs::read_to_string(workspace_root().join("docs/sdk.md")).unwrap();
    let mut blocks = page.split("```").skip(1).step_by(2);
    let code = blocks.find_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    code.unwrap().to_owned()
}

async fn run_the_docs_example(fleet: &Fleet) {
    let [page, worker] = ["html", "python"].map(example);
    let length = page.lines().count() + worker.lines().count();
    assert!(length < 25, "{length} lines");

    let [a, b] = [fleet.start("a").await, fleet.start("b").await];
    let page = page.replace(DOCUMENTED_ADDRESS, &a.address().to_string());
    let worker = worker.replace(DOCUMENTED_ADDRESS, &b.address().to_string());
    let worker = python().args(["-c", &worker]).spawn();
    let site = serve_page(page, &INSTALLED).await;

    let browser = Browser::start().await;
    let is_subscribed = async || {
        let script = "return document.querySelector('button').onclick !== null";
        browser.run(script).await
    };
    browser.visit(site.url()).await;
    eventually_eq("the first tab is subscribed", is_subscribed, true).await;
    browser.open_tab().await;
    browser.visit(site.url()).await;
    eventually_eq("the second tab is subscribed", is_subscribed, true).await;

    browser.click("button").await;
    let shown = "25% 50% 75% The text of talk.wav";
    browser.await_text(shown).await;
    browser.close_tab().await;
    browser.await_text(shown).await;
    assert!(worker.terminate().await.success());
}

#[tokio::test]
async fn the_docs_example_is_short_and_shows_progress_in_two_tabs() {
    run_the_docs_example(&Fleet::new(&[]).await).await;
}

mod slow {
    use super::*;

    #[tokio::test]
    async fn on_a_cluster_the_typescript_tests_pass() {
        let cluster = RedisCluster::start().await;
        for subject in SUBJECTS {
            test_typescript(subject, Some(&cluster)).await;
        }
    }

    #[tokio::test]
    async fn on_a_cluster_the_python_tests_pass() {
        let cluster = RedisCluster::start().await;
        for subject in SUBJECTS {
            test_python(subject, Some(&cluster)).await;
        }
    }

    #[tokio::test]
    async fn on_a_cluster_the_docs_example_shows_progress_in_two_tabs() {
        let cluster = RedisCluster::start().await;
        run_the_docs_example(&Fleet::on_cluster(&cluster, &[]).await).await;
    }
}
