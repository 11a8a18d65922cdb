//! Documents that come from a view or a query, and sources that cannot be read.

use serde_json::json;
use sqlx::Executor;
use testkit::eventually;

use super::{await_rows, track};
use crate::site::{Site, assert_has};

const LIBRARY: &str = "
    CREATE TABLE authors (id int PRIMARY KEY, name text);
    CREATE TABLE books (id int PRIMARY KEY, author_id int REFERENCES authors, title text);
    CREATE TABLE tags (id int PRIMARY KEY, name text);
    CREATE TABLE book_tags (book_id int, tag_id int);
    INSERT INTO authors VALUES (1, 'Frank'); INSERT INTO books VALUES (1, 1, 'Dune'); INSERT INTO tags VALUES (1, 'sand')";

const DOCUMENT: &str = "
    SELECT books.id, title, jsonb_build_object('name', authors.name) AS author,
        ARRAY(SELECT name FROM book_tags JOIN tags ON tags.id = tag_id WHERE book_id = books.id) AS tags
    FROM books JOIN authors ON authors.id = author_id WHERE title <> 'draft'";

const RELATED: [&str; 6] = [
    "--related",
    "authors.id = books.author_id",
    "--related",
    "book_tags.book_id = books.id",
    "--related",
    "tags.id = book_tags.tag_id",
];

#[tokio::test]
async fn a_change_in_a_related_table_reindexes_the_documents_that_include_it() {
    let site = Site::new().await;
    site.db.execute(LIBRARY).await;
    track(&site, &[&["books", "--search", "--query", DOCUMENT][..], &RELATED].concat()).await;
    let _worker = site.start("search-worker").await;
    let documents = format!("({DOCUMENT})");
    for write in [
        "INSERT INTO book_tags VALUES (1, 1)",
        "UPDATE tags SET name = 'desert'",
        "UPDATE authors SET name = 'F. Herbert'",
        "TRUNCATE book_tags",
        "INSERT INTO books VALUES (2, 1, 'Messiah'); UPDATE books SET title = 'draft' WHERE id = 1",
    ] {
        site.db.execute(write).await;
        await_rows(&site, "books", &documents, "id").await;
    }
    let found = site.search.get(&format!("{}/_count?q=author.name:herbert", site.alias("books"))).await;
    assert_eq!(found["count"], 1);
}

#[tokio::test]
async fn a_book_that_is_added_while_its_author_is_being_renamed_ends_with_the_new_name() {
    let site = Site::new().await;
    site.db.execute(LIBRARY).await;
    track(&site, &[&["books", "--search", "--query", DOCUMENT][..], &RELATED].concat()).await;
    let _worker = site.start("search-worker").await;
    let mut rename = site.open_transaction("UPDATE authors SET name = 'Herbert'").await;
    site.db.execute("INSERT INTO books VALUES (2, 1, 'Messiah')").await;
    site.drained("search").await;
    assert_eq!(site.documents("books").await["2"]["author"], json!({"name": "Frank"}));

    rename.execute("COMMIT").await.unwrap();
    site.drained("search").await;
    assert_eq!(site.documents("books").await["2"]["author"], json!({"name": "Herbert"}));
}

#[tokio::test]
async fn a_source_that_cannot_be_read_pauses_its_type_and_says_why() {
    let site = Site::new().await;
    let create_view = format!("CREATE VIEW book_documents AS {DOCUMENT}");
    site.db.execute(&format!("{LIBRARY}; {create_view}")).await;
    track(&site, &["books", "--search", "--view", "book_documents"]).await;
    let worker = site.start("search-worker").await;
    await_rows(&site, "books", "book_documents", "id").await;

    for (round, (breaking, cause, mending)) in (1..).zip([
        ("DROP VIEW book_documents", "does not exist", create_view.as_str()),
        ("REVOKE SELECT ON authors FROM CURRENT_USER", "permission denied", "GRANT SELECT ON authors TO CURRENT_USER"),
        (
            "ALTER TABLE authors ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "row-level security",
            "ALTER TABLE authors DISABLE ROW LEVEL SECURITY",
        ),
    ]) {
        let before = site.documents("books").await;
        site.db.execute(&format!("{breaking}; UPDATE books SET title = title || '!'")).await;
        let blocked = async || worker.status().await["blocked_entity_types"]["books"].to_string();
        eventually("the cause", blocked, |shown| shown.contains(cause)).await;
        assert_has(&site.holdfast(&["track", "--check"]).await.stdout, cause);
        assert_has(&site.search_worker(&["verify", "books", "--repair"]).await.failure(), cause);
        site.put_books(round, round).await;
        site.await_index_of("book", "SELECT entity_id, document FROM holdfast.documents").await;
        assert_eq!(site.documents("books").await, before);

        site.db.execute(mending).await;
        await_rows(&site, "books", "book_documents", "id").await;
    }
    assert_eq!(site.dead_letters("search").await, [""; 0]);
    worker.ready().await;
}
