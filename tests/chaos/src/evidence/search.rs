//! What an index holds.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};
use testkit::http_client;

use crate::world::World;

const PAGE: usize = 5000;

/// Every document, with its id.
pub async fn documents(world: &World, entity_type: &str) -> Result<Vec<(String, Value)>> {
    let client = http_client();
    let refresh = client.post(world.index_url(entity_type, "_refresh"));
    refresh.send().await?.error_for_status()?;

    let mut query = json!({"size": PAGE, "sort": ["_id"]});
    let mut documents = Vec::new();
    loop {
        let search = client.post(world.index_url(entity_type, "_search"));
        let answer = search.json(&query).send().await?.error_for_status()?;
        let found: Value = answer.json().await?;
        let hits = Vec::from_iter(found["hits"]["hits"].as_array().into_iter().flatten());
        for hit in &hits {
            let id = hit["_id"].as_str().unwrap_or_default().to_owned();
            documents.push((id, hit["_source"].clone()));
        }
        if hits.len() < PAGE {
            return Ok(documents);
        }
        query["search_after"] = hits[PAGE - 1]["sort"].clone();
    }
}

/// A row's or a document's fields but for the vector, as text that can be compared.
pub fn columns(document: &Value) -> String {
    let fields = document.as_object().into_iter().flatten();
    let columns = BTreeMap::from_iter(fields.filter(|(name, _)| *name != "embedding"));
    json!(columns).to_string()
}
