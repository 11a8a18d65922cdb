//! Collects each run's figures, and prints their medians.

use std::cell::RefCell;
use std::time::Duration;

#[derive(Default)]
pub struct Figures {
    /// Each name with the value of each run, in the order of their first appearance.
    runs: RefCell<Vec<(String, Vec<f64>)>>,
}

impl Figures {
    /// `name` ends in its unit.
    pub fn add(&self, name: &str, value: f64) {
        eprintln!("  {name}: {}", rounded(value));
        let mut figures = self.runs.borrow_mut();
        match figures.iter_mut().find(|(known, _)| known == name) {
            Some((_, values)) => values.push(value),
            None => figures.push((name.to_owned(), vec![value])),
        }
    }

    pub fn rate(&self, name: &str, count: i64, took: Duration) {
        self.add(&format!("{name}, per s"), count as f64 / took.as_secs_f64());
    }

    pub fn latencies(&self, name: &str, mut millis: Vec<f64>) {
        self.add(&format!("{name}, p50 ms"), quantile(&mut millis, 0.5));
        self.add(&format!("{name}, p99 ms"), quantile(&mut millis, 0.99));
    }

    /// Prints what has been added since the last time.
    pub fn print(&self) {
        println!("\n| figure | median | runs |\n| --- | --- | --- |");
        for (name, mut values) in self.runs.take() {
            let runs: Vec<_> = values.iter().copied().map(rounded).collect();
            println!(
                "| {name} | {} | {} |",
                rounded(quantile(&mut values, 0.5)),
                runs.join(", ")
            );
        }
    }
}

/// Between two values it interpolates, so the median of an even number favours neither.
fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let place = (values.len() - 1) as f64 * share;
    let below = values[place.floor() as usize];
    let above = values[place.ceil() as usize];
    below + (above - below) * place.fract()
}

fn rounded(value: f64) -> String {
    if value >= 100. {
        format!("{value:.0}")
    } else {
        format!("{value:.2}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_number_is_halfway_between_the_middle_two() {
        assert_eq!(quantile(&mut [40., 10., 30., 20.], 0.5), 25.);
        assert_eq!(quantile(&mut [30., 10., 20.], 0.5), 20.);
        assert_eq!(quantile(&mut [7.], 0.99), 7.);
    }
}
