//! The tables against ggml's CUDA back end, of the rows in which it was timed.

use super::tables::{Line, markdown, means, model_label, model_rows, ratio, time};
use super::{Chain, column_counts};
use crate::bench::results::{Results, Row};

pub fn tables(results: &Results) -> String {
    let Some(version) = &results.cuda_peer else { return "The results hold no times of CUDA's.\n".into() };
    let matmul = |n: usize| {
        let mut rows = Chain::of(n).lookup_table_rows(results);
        rows.retain(|row| row.peer_cuda_us.is_some());
        means(n, &rows, |row| row.peer_cuda_us)
    };
    let model = |row: &Row| {
        row.peer_cuda_us.map(|cuda_us| vec![model_label(row), time(row.us), time(cuda_us), ratio(cuda_us / row.us)])
    };
    let matmuls: Vec<Line> = column_counts(results).into_iter().filter_map(matmul).collect();
    let models: Vec<Line> = model_rows(results).filter_map(model).collect();
    let chain = markdown("n | Ours, µs | CUDA, µs | Mean | Worst format", &matmuls);
    let mut text = format!("The chain, against {version}:\n\n{chain}");
    if !models.is_empty() {
        text += &format!("\nWhole models:\n\n{}", markdown("Test | Ours, µs a token | CUDA | Ratio", &models));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::results::Op;

    #[test]
    fn the_means_are_of_the_formats_that_cuda_ran() {
        let row = |op, format, us, peer_cuda_us| Row { peer_cuda_us, ..Row::new(op, format, 16, us) };
        let rows = vec![
            row(Op::Matmul, "iq1_s", 10.0, Some(80.0)),
            row(Op::Matmul, "iq4_nl", 40.0, Some(20.0)),
            row(Op::Matmul, "nvfp4", 900.0, None),
            row(Op::Tg128, "iq1_s", 2000.0, Some(3000.0)),
            row(Op::Pp512, "iq1_s", 60.0, None),
        ];
        let [adapter, driver, commit] = Default::default();
        let results = Results { adapter, driver, commit, peer: None, cuda_peer: Some("ggml 1".into()), rows };
        let text = tables(&results);
        assert!(text.contains("\n| 16 (2 formats) | 20.0 | 40.0 | 2.00× | **0.50×** IQ4_NL |\n\n"), "{text}");
        assert!(text.ends_with("--:|\n| Llama-3-8B IQ1_S tg128 | 2000 | 3000 | 1.50× |\n"), "{text}");
    }
}
