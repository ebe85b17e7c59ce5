//! The shape of each op's result, or an error where ggml would abort.

use anyhow::{Context, Result, ensure};

use super::ScanInputs;

/// Sizes, fastest first. None is zero.
pub type Dims = [usize; 4];

pub fn pad(dims: &[usize]) -> Result<Dims> {
    ensure!((1..=4).contains(&dims.len()) && !dims.contains(&0), "a tensor has 1 to 4 sizes above zero, not {dims:?}");
    Ok(std::array::from_fn(|axis| dims.get(axis).copied().unwrap_or(1)))
}

pub fn byte_len(dims: Dims, block_len: usize, block_bytes: usize) -> Result<usize> {
    ensure!(dims[0].is_multiple_of(block_len), "a row of {} is no whole number of blocks of {block_len}", dims[0]);
    [dims[0] / block_len, dims[1], dims[2], dims[3]]
        .into_iter()
        .try_fold(block_bytes, usize::checked_mul)
        .with_context(|| format!("a tensor of {dims:?} is too large"))
}

pub fn mul_mat(weights: Dims, x: Dims) -> Result<Dims> {
    let fits = x[0] == weights[0] && x[2].is_multiple_of(weights[2]) && x[3].is_multiple_of(weights[3]);
    ensure!(fits, "mul_mat: weights {weights:?} do not fit x {x:?}");
    Ok([weights[1], x[1], x[2], x[3]])
}

pub fn mul_mat_id(experts: Dims, x: Dims, ids: Dims) -> Result<Dims> {
    let [k, m, count, _] = experts;
    let [used, tokens, ..] = ids;
    let fits = experts[3] == 1 && ids[2..] == [1, 1] && x == [k, x[1], tokens, 1];
    ensure!(
        fits && used <= count && used.is_multiple_of(x[1]),
        "mul_mat_id: experts {experts:?} do not fit x {x:?} and ids {ids:?}"
    );
    Ok([m, used, tokens, 1])
}

pub fn get_rows(weights: Dims, ids: Dims) -> Result<Dims> {
    ensure!(ids[1..] == [weights[2], weights[3], 1], "get_rows: weights {weights:?} do not fit ids {ids:?}");
    Ok([weights[0], ids[0], ids[1], ids[2]])
}

pub fn add_id(x: Dims, biases: Dims, ids: Dims) -> Result<Dims> {
    let fits = x == [biases[0], ids[0], ids[1], 1] && biases[2..] == [1, 1] && ids[2..] == [1, 1];
    ensure!(fits, "add_id: x {x:?} does not fit biases {biases:?} and ids {ids:?}");
    Ok(x)
}

pub fn broadcast(a: Dims, b: Dims) -> Result<Dims> {
    ensure!(a.iter().zip(b).all(|(a, b)| a.is_multiple_of(b)), "{b:?} cannot be repeated to fill {a:?}");
    Ok(a)
}

pub fn same(a: Dims, b: Dims) -> Result<Dims> {
    ensure!(a == b, "the shapes {a:?} and {b:?} must be equal");
    Ok(a)
}

pub fn ssm_conv(x: Dims, kernel: Dims) -> Result<Dims> {
    let [positions, channels, sequences, _] = x;
    let fits = x[3] == 1 && kernel[1..] == [channels, 1, 1] && kernel[0] <= positions;
    ensure!(fits, "ssm_conv: x {x:?} does not fit kernel {kernel:?}");
    Ok([channels, positions - kernel[0] + 1, sequences, 1])
}

pub fn ssm_scan(inputs: ScanInputs<Dims>) -> Result<Dims> {
    let [state_size, head_size, heads, _] = inputs.states;
    let [.., tokens, sequences] = inputs.x;
    let groups = inputs.b[1];
    ensure!(heads.is_multiple_of(groups), "ssm_scan: {groups} groups do not divide {heads} heads");
    let decay_len = if inputs.a[0] == 1 { 1 } else { state_size };
    for (name, actual, expected) in [
        ("x", inputs.x, [head_size, heads, tokens, sequences]),
        ("dt", inputs.dt, [heads, tokens, sequences, 1]),
        ("a", inputs.a, [decay_len, heads, 1, 1]),
        ("b", inputs.b, [state_size, groups, tokens, sequences]),
        ("c", inputs.c, [state_size, groups, tokens, sequences]),
        ("ids", inputs.ids, [sequences, 1, 1, 1]),
    ] {
        ensure!(actual == expected, "ssm_scan: {name} is {actual:?}, but must be {expected:?}");
    }
    Ok([head_size * heads * sequences * (tokens + state_size), 1, 1, 1])
}

pub fn gated_delta_net(inputs: [Dims; 6]) -> Result<Dims> {
    let [q, k, v, g, beta, state] = inputs;
    let [size, heads, tokens, sequences] = v;
    let fits = q == [size, q[1], tokens, sequences]
        && heads.is_multiple_of(q[1])
        && [k, g, beta, state] == [q, [1, heads, tokens, sequences], g, [size * size * heads, 1, sequences, 1]];
    ensure!(fits, "gated_delta_net: q, k, v, g, beta and the state do not fit each other: {inputs:?}");
    Ok([size * heads * sequences * (tokens + size), 1, 1, 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_are_whole_blocks() {
        assert_eq!(byte_len(pad(&[64, 3]).unwrap(), 32, 18).unwrap(), 108);
        let error = byte_len([48, 3, 1, 1], 32, 18).unwrap_err();
        assert_eq!(error.to_string(), "a row of 48 is no whole number of blocks of 32");
        assert!(byte_len([usize::MAX, 2, 1, 1], 1, 4).is_err());
        assert!(pad(&[]).is_err() && pad(&[4, 0]).is_err() && pad(&[1; 5]).is_err());
    }

    #[test]
    fn products_need_matching_rows_and_batches() {
        assert_eq!(mul_mat([64, 5, 2, 1], [64, 3, 4, 1]).unwrap(), [5, 3, 4, 1]);
        assert!(mul_mat([64, 5, 1, 1], [32, 3, 1, 1]).is_err());
        assert!(mul_mat([64, 5, 2, 1], [64, 3, 3, 1]).is_err());
        assert_eq!(mul_mat_id([64, 5, 8, 1], [64, 1, 3, 1], [2, 3, 1, 1]).unwrap(), [5, 2, 3, 1]);
        assert!(mul_mat_id([64, 5, 8, 1], [64, 3, 1, 1], [2, 3, 1, 1]).is_err());
    }

    #[test]
    fn a_convolution_consumes_its_history() {
        assert_eq!(ssm_conv([8, 6, 2, 1], [4, 6, 1, 1]).unwrap(), [6, 5, 2, 1]);
        assert!(ssm_conv([3, 6, 2, 1], [4, 6, 1, 1]).is_err());
    }

    #[test]
    fn a_scan_names_the_operand_that_does_not_fit() {
        let inputs = ScanInputs {
            states: [16, 8, 4, 3],
            x: [8, 4, 5, 2],
            dt: [4, 5, 2, 1],
            a: [1, 4, 1, 1],
            b: [16, 2, 5, 2],
            c: [16, 2, 5, 2],
            ids: [2, 1, 1, 1],
        };
        assert_eq!(ssm_scan(inputs).unwrap(), [8 * 4 * 5 * 2 + 16 * 8 * 4 * 2, 1, 1, 1]);
        let error = ssm_scan(ScanInputs { dt: [5, 4, 2, 1], ..inputs }).unwrap_err();
        assert_eq!(error.to_string(), "ssm_scan: dt is [5, 4, 2, 1], but must be [4, 5, 2, 1]");
    }
}
