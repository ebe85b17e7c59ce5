//! Dequantize, get_rows and the conversion of E2M1, none of which may differ from the CPU at all.

use anyhow::{Context as _, Result, ensure};
use lutquant::synthetic::Random;
use lutquant::{Context, FloatType, Format, Matrix, reference};

use super::List;
use super::devices::Device;
use super::operands::{Placement, blank, bytes};
use crate::check::ensure_equal;

const SHAPE: [usize; 2] = [37, 512];
const IDS: [i32; 6] = [36, 0, -1, 5, 37, 5];

pub fn add(list: &mut List<'_>) {
    // The kernel uses nothing optional, and the page's sample dequantizes every format on the full device.
    let formats = if list.device == Device::Bare { Format::ALL } else { &[] };
    let plain = formats.iter().map(|&format| (format, FloatType::F32, Placement::Apart));
    let others = [(Format::Iq3S, FloatType::F16, Placement::Arena), (Format::Nvfp4, FloatType::Bf16, Placement::Arena)];
    for (format, number, placement) in plain.chain(others) {
        let name = format!("dequantize and get_rows, {format} to {number:?}{}", placement.suffix());
        list.add(name, move |gpu| rows(gpu, format, number, placement));
    }
    for (number, placement) in
        [(FloatType::F32, Placement::Arena), (FloatType::F16, Placement::Apart), (FloatType::Bf16, Placement::Apart)]
    {
        list.add(format!("E2M1 to {number:?}{}", placement.suffix()), move |gpu| e2m1(gpu, number, placement));
    }
}

async fn rows(gpu: Context, format: Format, number: FloatType, placement: Placement) -> Result<String> {
    let blocks = Random(1).blocks(format, SHAPE[0] * SHAPE[1], 0.01);
    let matrix = Matrix::new(format, &SHAPE, &blocks)?;
    let mut upload = gpu.begin_upload(matrix.descriptor()).await?;
    // These pieces end inside blocks, rows and tiles.
    for piece in blocks.chunks(blocks.len() / 3 + 1) {
        upload.write(piece).await?;
    }
    let weights = upload.finish().await?;

    let [all, picked] = [SHAPE[0], IDS.len()].map(|rows| blank(rows * SHAPE[1], number));
    let [all, ids, picked] = placement.place(&gpu, [&all, bytes(&IDS), &picked]).await?;
    let dequantize = gpu.dequantize(&weights).output_type(number).prepare().await?;
    let get_rows = gpu.get_rows(&weights).output_type(number).prepare().await?;
    gpu.submit(&dequantize.bind(all.view())?).await?;
    gpu.submit(&get_rows.bind(ids.view(), picked.view(), IDS.len())?).await?;

    let expected = reference::round(&reference::dequantize(&matrix, 0..SHAPE[0])?, number);
    ensure_equal(&all.read(number).await?, &expected).context("dequantize")?;
    let expected = reference::round(&reference::get_rows(&matrix, &IDS)?, number);
    ensure_equal(&picked.read(number).await?, &expected).context("get_rows")?;
    Ok("equal".into())
}

async fn e2m1(gpu: Context, number: FloatType, placement: Placement) -> Result<String> {
    const COUNT: usize = 20_001;
    let packed: Vec<u8> = (0..=u8::MAX).cycle().take(COUNT.div_ceil(2)).collect();
    let bits = |values: Vec<f32>| values.into_iter().map(f32::to_bits).collect::<Vec<_>>();
    let expected = bits(reference::convert_e2m1(&packed, COUNT)?);
    let mut names = Vec::new();
    for kernel in gpu.convert_e2m1().kernels() {
        let [input, y] = placement.place(&gpu, [&packed, &blank(COUNT, number)]).await?;
        let op = gpu.convert_e2m1().output_type(number).kernel(kernel).prepare().await?;
        gpu.submit(&op.bind(input.view(), y.view(), COUNT)?).await?;
        ensure!(bits(y.read(number).await?) == expected, "the {kernel} kernel differs from the CPU");
        names.push(kernel.name());
    }
    Ok(names.join(", "))
}
