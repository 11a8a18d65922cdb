//! A scripted model server. A text is a number, and its vector holds that number, so a document
//! shows which text its vector came from.

use serde_json::{Value, json};
use testkit::{Reply, Request};

use super::Switch;
use crate::wait::POLL;

/// The text that the model refuses.
pub const REFUSED_NUMBER: i64 = -1;

#[derive(Default)]
pub struct Model {
    pub down: Switch,
    pub hangs: Switch,
    /// Each reply lacks one vector.
    pub garbles: Switch,
}

impl Model {
    pub fn is_faulty(&self) -> bool {
        self.down.is_on() || self.hangs.is_on() || self.garbles.is_on()
    }

    pub async fn answer(&self, request: Request) -> Reply {
        while self.hangs.is_on() {
            tokio::time::sleep(POLL).await;
        }
        if self.down.hits() {
            return Reply::text(503, "the model is loading");
        }
        let body = request.json();
        let texts = body["input"].as_array().into_iter().flatten();
        let numbers = Vec::from_iter(texts.map(number_in));
        if numbers.contains(&REFUSED_NUMBER) {
            return Reply::text(400, "the text is too long");
        }
        let item = |(index, number)| json!({"index": index, "embedding": [1, number]});
        let mut data = Vec::from_iter(numbers.into_iter().enumerate().map(item));
        fastrand::shuffle(&mut data);
        if self.garbles.hits() {
            data.pop();
        }
        Reply::json(200, &json!({"data": data}))
    }
}

/// 0 for the workers' sample sentence.
fn number_in(text: &Value) -> i64 {
    let number = text.as_str().and_then(|text| text.parse().ok());
    number.unwrap_or(0)
}

/// The number that a document's vector was made from.
pub fn embedded_number(document: &Value) -> Option<i64> {
    let number = document["embedding"][1].as_f64()?;
    Some(number as i64)
}
