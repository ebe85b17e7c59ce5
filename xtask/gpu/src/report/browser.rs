//! The tables of the results in Chromium.

use std::collections::BTreeSet;

use super::Chain;
use super::tables::{Line, ratio, time};
use crate::bench::results::{Op, Results, Row};

/// Each format's GPU time in the browser and natively, and the first over the second.
pub fn matmuls(browser: &Results, native: &Results) -> Vec<Line> {
    let line = |first: &Row| {
        let cell = |n: usize| {
            let [browser, native] =
                [browser, native].map(|results| Chain::of(n).rows(results).find(|row| row.format == first.format));
            let (us, native_us) = (browser?.us, native?.gpu_us?);
            // A browser has no matrix cores, so its prompts are not held against the native ones.
            Some(if n > 8 { time(us) } else { format!("{} / {} = {:.2}", time(us), time(native_us), us / native_us) })
        };
        [first.format.to_uppercase()].into_iter().chain([1, 8, 512].map(|n| cell(n).unwrap_or_default())).collect()
    };
    Chain::of(1).rows(browser).map(line).collect()
}

pub fn models(browser: &Results) -> Vec<Line> {
    let line = |model: &str| {
        let row = |op: Op| browser.rows.iter().find(|row| row.op == op && row.model.as_deref() == Some(model));
        let times = |op: Op| row(op).and_then(|row| Some([row.us, row.peer_us?]));
        let detail = |name: &str| row(Op::Tg128)?.details.get(name).copied();
        let sampled = detail("sampled_us").zip(detail("peer_sampled_us")).map(<[f64; 2]>::from);
        let speeds = [times(Op::Tg128), sampled, times(Op::Pp512)].map(|times| {
            times.map(|[us, peer_us]| format!("{:.0} / {:.0} = {}", 1e6 / us, 1e6 / peer_us, ratio(peer_us / us)))
        });
        let start = times(Op::FirstToken)
            .map(|[us, peer_us]| format!("{:.1} / {:.1} = {}", us / 1e6, peer_us / 1e6, ratio(peer_us / us)));
        [Some(model.to_string())].into_iter().chain(speeds).chain([start]).map(Option::unwrap_or_default).collect()
    };
    browser.rows.iter().filter_map(|row| row.model.as_deref()).collect::<BTreeSet<_>>().into_iter().map(line).collect()
}
